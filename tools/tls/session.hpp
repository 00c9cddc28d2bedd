#pragma once

#include <functional>

#include "bulkhead/mutex.hpp"
#include "tools/tls/engine.hpp"

namespace bulkhead::detail {

/// The inside of a `TlsStream`: carries an engine's bytes over a socket. What a stop leaves halfway
/// in either direction stays here for the next call.
class TlsSession {
 public:
  TlsSession(TlsContext context, Socket connected, const std::string& host)
      : socket(std::move(connected)), engine(std::move(context), host) {}

  Task<> handshake();
  /// Gives fewer than `least` bytes only at the end.
  Task<std::size_t> receive(std::span<std::byte> buffer, std::size_t least);
  Task<> send(std::span<const std::byte> bytes);
  Task<> shutdown();
  Task<> close();

  const Socket socket;
  TlsEngine engine;

 private:
  std::span<std::byte> room_for_input();
  void took_input(std::size_t bytes) noexcept;
  Task<> flush();
  Task<TlsEngine::Step> retry_with_input(std::function<TlsEngine::Step()> call);
  Task<> drain();
  [[noreturn]] void fail(const char* action);

  Mutex receiving_;  // Guards these two.
  std::vector<std::byte> input_;
  bool was_input_full_ = true;

  Mutex sending_;  // Guards these two.
  std::vector<std::byte> output_;
  std::size_t output_sent_ = 0;
};

}  // namespace bulkhead::detail
