#include "tools/tls/engine.hpp"

#include <openssl/x509v3.h>

#include <algorithm>

#include "runtime/base/text.hpp"
#include "tools/tls/openssl_error.hpp"

namespace bulkhead::detail {
namespace {

// Far more than a send makes at a time. Only a peer that provokes replies and reads none gets here.
constexpr std::size_t most_output = std::size_t{1} << 20;

}  // namespace

/// OpenSSL's own memory BIOs would each cost a further copy.
const BIO_METHOD* TlsEngine::transport() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "bulkhead");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_read_ex(made, [](BIO* bio, char* into, std::size_t room, std::size_t* got) {
      auto& self = *static_cast<TlsEngine*>(BIO_get_data(bio));
      *got = std::min(room, self.input_.size());
      std::copy_n(self.input_.data(), *got, reinterpret_cast<std::byte*>(into));
      self.input_ = self.input_.subspan(*got);
      BIO_clear_retry_flags(bio);
      if (*got == 0 && !self.has_input_ended_) BIO_set_retry_read(bio);
      return int{*got != 0};
    });
    BIO_meth_set_write_ex(made, [](BIO* bio, const char* from, std::size_t size, std::size_t* put) {
      std::vector<std::byte>& output = static_cast<TlsEngine*>(BIO_get_data(bio))->output_;
      const auto* first = reinterpret_cast<const std::byte*>(from);
      try {
        if (output.size() > most_output) throw std::bad_alloc();
        output.insert(output.end(), first, first + size);
      } catch (const std::bad_alloc&) {
        ERR_raise(ERR_LIB_SYS, ENOMEM);
        return 0;
      }
      *put = size;
      return 1;
    });
    BIO_meth_set_ctrl(made, [](BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
      return long{command == BIO_CTRL_FLUSH};
    });
    return made;
  }();
  return method;
}

TlsEngine::TlsEngine(TlsContext context, const std::string& host)
    : context_(std::move(context)), native_(SSL_new(context_.native_handle()), &SSL_free) {
  BIO* bio = native_ ? BIO_new(transport()) : nullptr;
  if (bio == nullptr) throw TlsError("make a TLS connection: " + take_openssl_error());
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(native(), bio, bio);
  if (context_.is_server()) {
    SSL_set_accept_state(native());
  } else {
    SSL_set_connect_state(native());
    expect_host(host);
  }
}

void TlsEngine::expect_host(const std::string& host) {
  std::string name = host.ends_with('.') ? host.substr(0, host.size() - 1) : host;
  // OpenSSL takes an empty name for "any", and one with a leading dot for a whole domain.
  bool is_set = !name.empty() && name[0] != '.' &&
                std::ranges::none_of(name, [](unsigned char c) { return c <= ' '; });
  if (is_set && X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(native()), name.c_str()) != 1) {
    SSL_set_hostflags(native(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    is_set = X509_VERIFY_PARAM_set1_host(SSL_get0_param(native()), name.data(), name.size()) == 1 &&
             SSL_ctrl(native(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                      name.data()) == 1;
  }
  ERR_clear_error();
  if (!is_set)
    throw UsageError("TlsStream::connect needs the server's name, not " + in_quotes(host));
}

/// `call` gives OpenSSL's result, and may set a count of bytes.
template <class Call>
TlsEngine::Step TlsEngine::attempt(Call call) {
  const std::lock_guard locked(lock_);
  if (!failure_.empty()) return {how_it_failed_};
  if (ERR_peek_error() != 0) ERR_clear_error();  // Another's error would be taken for this call's.
  std::size_t bytes = 0;
  const int result = call(bytes);
  if (result > 0) return {Step::done, bytes};
  const int error = SSL_get_error(native(), result);
  if (error == SSL_ERROR_WANT_READ) return {Step::needs_input, 0, !output_.empty()};
  if (error == SSL_ERROR_ZERO_RETURN && ERR_peek_error() == 0) return {Step::ended};

  const bool is_untrusted =
      ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
  const bool is_cut = has_input_ended_ && ERR_peek_error() == 0;
  failure_ = take_openssl_error();
  if (is_cut) {
    failure_ = "the connection ended before the TLS stream did, so that is truncated";
    how_it_failed_ = Step::truncated;
  }
  if (is_untrusted) {
    failure_ = std::string("its certificate is not trusted: ") +
               X509_verify_cert_error_string(SSL_get_verify_result(native()));
  }
  return {how_it_failed_};
}

TlsEngine::Step TlsEngine::handshake() {
  return attempt([this](std::size_t& /*bytes*/) { return SSL_do_handshake(native()); });
}

TlsEngine::Step TlsEngine::read(std::span<std::byte> plain) {
  return attempt([&](std::size_t& bytes) {
    return SSL_read_ex(native(), plain.data(), plain.size(), &bytes);
  });
}

TlsEngine::Step TlsEngine::write(std::span<const std::byte> plain) {
  return attempt([&](std::size_t& bytes) {
    if ((SSL_get_shutdown(native()) & SSL_SENT_SHUTDOWN) != 0) {
      throw IoError(EPIPE, "send on a TLS stream after its shutdown");
    }
    return SSL_write_ex(native(), plain.data(), plain.size(), &bytes);
  });
}

TlsEngine::Step TlsEngine::shutdown() {
  return attempt([this](std::size_t& /*bytes*/) {
    // A second call would read, to wait for the peer's own notice.
    const bool was_sent = (SSL_get_shutdown(native()) & SSL_SENT_SHUTDOWN) != 0;
    if (const int result = was_sent ? 1 : SSL_do_handshake(native()); result <= 0) return result;
    return was_sent || SSL_shutdown(native()) >= 0 ? 1 : -1;
  });
}

std::string TlsEngine::failure() {
  const std::lock_guard locked(lock_);
  return failure_.empty() ? "the peer has ended the stream" : failure_;
}

bool TlsEngine::has_peer_ended() {
  const std::lock_guard locked(lock_);
  return failure_.empty() && (SSL_get_shutdown(native()) & SSL_RECEIVED_SHUTDOWN) != 0;
}

void TlsEngine::give_input(std::span<const std::byte> encrypted) noexcept {
  const std::lock_guard locked(lock_);
  input_ = encrypted;
  has_input_ended_ = encrypted.empty();
}

void TlsEngine::take_output(std::vector<std::byte>& spare) noexcept {
  const std::lock_guard locked(lock_);
  output_.swap(spare);
}

}  // namespace bulkhead::detail
