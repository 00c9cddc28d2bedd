#pragma once

// TLS on OpenSSL. Link with the library `bulkhead-tls`.

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/socket.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace bulkhead {
namespace detail {
class TlsSession;
}

/// A certificate or a key cannot be used, the peer is not trusted or broke the protocol, or its
/// bytes were cut short. Its code is `EPROTO`.
class TlsError : public IoError {
 public:
  explicit TlsError(const std::string& what, std::size_t bytes_done = 0);
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;
};

/// Of one side's `TlsContext`. The files are PEM, and a key must not be encrypted.
struct TlsOptions {
  /// This side's certificate, followed by its chain. A server must have one.
  std::string certificate_file{};
  std::string key_file{};  ///< Empty: the key is in `certificate_file`.
  /// The authorities that vouch for the peer. If it is empty, a client trusts the system's, and a
  /// server asks for no certificate.
  std::string ca_file{};
  std::vector<std::string> protocols{};  ///< For ALPN, such as "h2", the most wanted first.
  /// true: a client accepts any certificate for any name, so that anybody on the path can listen
  /// in.
  bool trust_anyone = false;
};

/// What many connections share: certificates and settings, for TLS 1.2 and later. Copies are cheap,
/// and any thread may use them.
class TlsContext {
 public:
  // These read files, and so may block. They throw `TlsError` for a file that cannot be used, and
  // `UsageError` for options that cannot be right.
  static TlsContext client(const TlsOptions& options = {});
  static TlsContext server(const TlsOptions& options);

  /// Its `SSL_CTX`, for further settings before the first connection.
  ssl_ctx_st* native_handle() const noexcept { return native_.get(); }
  bool is_server() const noexcept { return is_server_; }

 private:
  TlsContext(const TlsOptions& options, bool is_server);

  std::shared_ptr<ssl_ctx_st> native_;
  bool is_server_;
};

/// A TLS connection over a `Socket`, which it owns. The ciphers run on the caller's thread, and the
/// socket's calls in its IO pool. A send and a receive may be under way at once. It must outlive
/// its calls, which throw `TlsError`, and what a `Socket`'s do.
class TlsStream {
 public:
  /// An empty one, whose members throw `UsageError`.
  TlsStream() noexcept;
  TlsStream(TlsStream&&) noexcept;
  TlsStream& operator=(TlsStream&&) noexcept;
  /// Closes the socket. Without a `shutdown` or a `close`, the peer sees the stream as cut short.
  ~TlsStream();

  // The handshakes. A context of the wrong side is a `UsageError`.

  /// `host` is the name or the numeric address that the server's certificate must be for.
  static Task<TlsStream> connect(TlsContext context, Socket socket, std::string host);
  static Task<TlsStream> accept(TlsContext context, Socket socket);

  /// As a `Socket`'s, but 0 means that the peer has said that it is done. If the connection just
  /// ends, that is a `TlsError`.
  Task<std::size_t> receive(detail::BorrowedBuffer buffer BULKHEAD_BORROWED) const;
  Task<std::size_t> receive_all(detail::BorrowedBuffer buffer BULKHEAD_BORROWED) const;

  /// As a `Socket`'s. After a stop, `bytes_done()` have been taken; those of them that have not
  /// gone out yet do so with the next send, `shutdown` or `close`.
  Task<> send_all(detail::BorrowedBytes bytes BULKHEAD_BORROWED) const;
  Task<> send_all(detail::BorrowedText text BULKHEAD_BORROWED) const {
    return send_all(detail::bytes_of(text));
  }
  /// As `send_all` of the parts joined.
  Task<> send_vectored(const detail::Parts& parts) const;

  /// Tells the peer that nothing more will be sent. Receives go on.
  Task<> shutdown() const;
  /// `shutdown`, then drops what comes until the peer has ended too, and closes the socket. To
  /// close a socket with unread bytes would reset it, and could cost the peer the last that was
  /// sent.
  Task<> close() const;

  /// What ALPN has chosen, if anything.
  std::string_view protocol() const;
  /// For its addresses and options, and to end pending calls by its `close`.
  const Socket& socket() const;
  /// Its `SSL`, as for the peer's certificate. Not while a call is under way.
  ssl_st* native_handle() const;

 private:
  static Task<TlsStream> begin(TlsContext context, Socket socket, std::string host, bool as_server);
  detail::TlsSession& session() const;

  std::unique_ptr<detail::TlsSession> session_;
};

}  // namespace bulkhead
