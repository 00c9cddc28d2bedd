#pragma once

#include <openssl/ssl.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "bulkhead/tls.hpp"

namespace bulkhead::detail {

/// The protocol of one TLS connection, between plain bytes and encrypted ones. It does no IO. Any
/// thread may call it.
class TlsEngine {
 public:
  struct Step {
    enum Outcome : unsigned char { done, needs_input, ended, truncated, failed };
    Outcome outcome;
    std::size_t bytes = 0;
    bool has_output = false;
  };

  /// `host` is for a client.
  TlsEngine(TlsContext context, const std::string& host);

  Step handshake();
  Step read(std::span<std::byte> plain);
  Step write(std::span<const std::byte> plain);
  Step shutdown();
  /// Why a step has failed. All later ones do too.
  std::string failure();

  /// Gives it bytes from the peer, once it needs input. They must last until it needs more. None
  /// means that the connection has ended.
  void give_input(std::span<const std::byte> encrypted) noexcept;
  /// Trades what it has for the peer for `spare`, which is empty.
  void take_output(std::vector<std::byte>& spare) noexcept;

  bool has_peer_ended();

  SSL* native() const noexcept { return native_.get(); }

 private:
  template <class Call>
  Step attempt(Call call);
  void expect_host(const std::string& host);
  static const BIO_METHOD* transport();

  const TlsContext context_;
  std::mutex lock_;
  std::span<const std::byte> input_;
  bool has_input_ended_ = false;
  std::vector<std::byte> output_;
  std::string failure_;
  Step::Outcome how_it_failed_ = Step::failed;
  std::unique_ptr<SSL, decltype(&SSL_free)> native_;
};

}  // namespace bulkhead::detail
