#include <openssl/ssl.h>

#include <array>
#include <cerrno>

#include "bulkhead/tls.hpp"
#include "runtime/base/text.hpp"
#include "tools/tls/openssl_error.hpp"

namespace bulkhead {
namespace {

using Protocols = std::vector<unsigned char>;

struct Shared {
  std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> native;
  Protocols protocols;
};

/// As ALPN has them: each behind its length.
Protocols encoded(const std::vector<std::string>& names) {
  Protocols list;
  for (const std::string& name : names) {
    if (name.empty() || name.size() > 255) {
      throw UsageError("the protocol " + detail::in_quotes(name) + " must have 1 to 255 bytes");
    }
    list.push_back(static_cast<unsigned char>(name.size()));
    list.insert(list.end(), name.begin(), name.end());
  }
  return list;
}

int choose_protocol(SSL* /*connection*/, const unsigned char** chosen, unsigned char* size,
                    const unsigned char* offered, unsigned offered_size, void* argument) {
  const Protocols& own = *static_cast<Protocols*>(argument);
  const int outcome =
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, own.data(),
                            static_cast<unsigned>(own.size()), offered, offered_size);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

void require_loaded(int succeeded, const char* what, const std::string& file) {
  if (succeeded == 1) return;
  throw TlsError(std::string("load ") + what + " from " + detail::in_quotes(file) + ": " +
                 detail::take_openssl_error());
}

void load_identity(SSL_CTX* native, const TlsOptions& options) {
  // Or OpenSSL would wait for a password from the terminal.
  SSL_CTX_set_default_passwd_cb(native, [](char*, int, int, void*) { return -1; });
  const std::string& certificate = options.certificate_file;
  const std::string& key = options.key_file.empty() ? certificate : options.key_file;
  require_loaded(SSL_CTX_use_certificate_chain_file(native, certificate.c_str()), "a certificate",
                 certificate);
  if (SSL_CTX_use_PrivateKey_file(native, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(native) != 1) {
    throw TlsError(detail::in_quotes(key) +
                   " gives no unencrypted key that fits the certificate (" +
                   detail::take_openssl_error() + ')');
  }
}

void load_trust(SSL_CTX* native, const TlsOptions& options, bool is_server) {
  if (!options.ca_file.empty()) {
    require_loaded(SSL_CTX_load_verify_file(native, options.ca_file.c_str()), "authorities",
                   options.ca_file);
    // So that a client with several certificates can choose.
    if (is_server)
      SSL_CTX_set_client_CA_list(native, SSL_load_client_CA_file(options.ca_file.c_str()));
  } else if (is_server || options.trust_anyone) {
    return;
  } else {
    SSL_CTX_set_default_verify_paths(native);
  }
  SSL_CTX_set_verify(native, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
}

}  // namespace

TlsError::TlsError(const std::string& what, std::size_t bytes_done)
    : IoError(EPROTO, what, bytes_done), message_(what) {}

TlsContext::TlsContext(const TlsOptions& options, bool is_server) : is_server_(is_server) {
  if (options.certificate_file.empty() && (is_server || !options.key_file.empty())) {
    throw UsageError("a TLS server, or a client with a key, needs a certificate_file");
  }
  if (options.trust_anyone && (is_server || !options.ca_file.empty())) {
    throw UsageError("trust_anyone is for a client that has no ca_file");
  }
  ERR_clear_error();
  const auto shared = std::make_shared<Shared>(
      Shared{{SSL_CTX_new(is_server ? TLS_server_method() : TLS_client_method()), &SSL_CTX_free},
             encoded(options.protocols)});
  SSL_CTX* native = shared->native.get();
  if (native == nullptr) throw TlsError("make a TLS context: " + detail::take_openssl_error());
  native_ = {shared, native};

  if (SSL_CTX_get_min_proto_version(native) < TLS1_2_VERSION) {
    SSL_CTX_set_min_proto_version(native, TLS1_2_VERSION);
  }
  // Without renegotiation, a peer cannot demand one costly handshake after another.
  SSL_CTX_set_options(native, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_clear_options(native, SSL_OP_IGNORE_UNEXPECTED_EOF);
  if (!options.certificate_file.empty()) load_identity(native, options);
  load_trust(native, options, is_server);
  // Without one, a server that asks for certificates fails every client that resumes a session.
  constexpr std::array<unsigned char, 1> session_kind{};
  SSL_CTX_set_session_id_context(native, session_kind.data(), session_kind.size());

  Protocols& protocols = shared->protocols;
  if (protocols.empty()) return;
  if (is_server) {
    SSL_CTX_set_alpn_select_cb(native, &choose_protocol, &protocols);
  } else if (SSL_CTX_set_alpn_protos(native, protocols.data(),
                                     static_cast<unsigned>(protocols.size())) != 0) {
    throw std::bad_alloc();
  }
}

TlsContext TlsContext::client(const TlsOptions& options) { return {options, false}; }
TlsContext TlsContext::server(const TlsOptions& options) { return {options, true}; }

}  // namespace bulkhead
