// The public face of a TLS connection.

#include "tools/tls/session.hpp"

namespace bulkhead {

using detail::as_operation;

TlsStream::TlsStream() noexcept = default;
TlsStream::TlsStream(TlsStream&&) noexcept = default;
TlsStream& TlsStream::operator=(TlsStream&&) noexcept = default;
TlsStream::~TlsStream() = default;

detail::TlsSession& TlsStream::session() const {
  if (!session_) throw UsageError("this TlsStream is empty: get one from connect or accept");
  return *session_;
}

Task<TlsStream> TlsStream::begin(TlsContext context, Socket socket, std::string host,
                                 bool as_server) {
  if (context.is_server() != as_server) {
    throw UsageError(as_server ? "TlsStream::accept needs a TlsContext::server"
                               : "TlsStream::connect needs a TlsContext::client");
  }
  TlsStream stream;
  stream.session_ =
      std::make_unique<detail::TlsSession>(std::move(context), std::move(socket), host);
  co_await stream.session_->handshake();
  co_return stream;
}

Task<TlsStream> TlsStream::connect(TlsContext context, Socket socket, std::string host) {
  return as_operation(begin(std::move(context), std::move(socket), std::move(host), false));
}

Task<TlsStream> TlsStream::accept(TlsContext context, Socket socket) {
  return as_operation(begin(std::move(context), std::move(socket), {}, true));
}

Task<std::size_t> TlsStream::receive(detail::BorrowedBuffer buffer) const {
  if (buffer.view.empty()) {
    throw UsageError("receive was given no room, and its 0 would look like the end of the data");
  }
  return as_operation(session().receive(buffer.view, 1));
}

Task<std::size_t> TlsStream::receive_all(detail::BorrowedBuffer buffer) const {
  return as_operation(session().receive(buffer.view, buffer.view.size()));
}

Task<> TlsStream::send_all(detail::BorrowedBytes bytes) const {
  return as_operation(session().send(bytes.view));
}

Task<> TlsStream::send_vectored(const detail::Parts& parts) const {
  // Small parts then share a record.
  const auto send = [](detail::TlsSession& session, detail::Parts all) -> Task<> {
    const std::vector<std::byte> bytes = all.joined();
    co_await session.send(bytes);
  };
  return as_operation(send(session(), parts));
}

Task<> TlsStream::shutdown() const { return as_operation(session().shutdown()); }
Task<> TlsStream::close() const { return as_operation(session().close()); }

std::string_view TlsStream::protocol() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(native_handle(), &name, &size);
  return {reinterpret_cast<const char*>(name), size};
}

const Socket& TlsStream::socket() const { return session().socket; }
ssl_st* TlsStream::native_handle() const { return session().engine.native(); }

}  // namespace bulkhead
