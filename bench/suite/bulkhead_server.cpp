// Bulkhead's server, as the manual has its users write one.

#include <bulkhead/runtime.hpp>
#include <bulkhead/timeout.hpp>
#ifdef SUITE_HAS_TLS
#include <bulkhead/tls.hpp>
#endif

#include "bench/suite/servers.hpp"

namespace suite {
namespace {

class BulkheadServer final : public Server {
 public:
  BulkheadServer(Service service, bool try_inline) : service_(std::move(service)) {
    bh::IoPool& io = runtime_.io();
    if (!service_.data.empty()) file_ = runtime_.run(io.open(service_.data));
#ifdef SUITE_HAS_TLS
    if (!service_.certificate.empty()) {
      tls_ = bh::TlsContext::server({.certificate_file = service_.certificate});
    }
#endif
    listener_ = runtime_.run(
        io.listen(bh::Address::ip("127.0.0.1", 0), {.accepted = {.try_inline = try_inline}}));
    require(runtime_.cpu().post(accept(), {.daemon = true}) == bh::Status::ok, "cannot serve");
  }
  ~BulkheadServer() override { runtime_.shutdown(10s); }

  std::uint16_t port() const override { return listener_.local_address().port(); }

 private:
  bh::Task<> accept() {
    for (std::uint64_t number = 0;; ++number) {
      bh::Socket socket = co_await listener_.accept();
      static_cast<void>(runtime_.cpu().post(serve(std::move(socket), number)));
    }
  }

  bh::Task<> serve(bh::Socket socket, std::uint64_t number) {
    try {
#ifdef SUITE_HAS_TLS
      if (tls_) {
        const bh::TlsStream stream = co_await bh::TlsStream::accept(*tls_, std::move(socket));
        co_return co_await converse(stream, number);
      }
#endif
      co_await converse(socket, number);
    } catch (const bh::IoError&) {
      co_return;  // wrk ends by resetting its connections.
    }
  }

  bh::Task<> converse(const auto& stream, std::uint64_t number) {
    for (Exchange exchange(number, service_.has_large_reply);;) {
      std::size_t got = 0;
      if (service_.has_idle_timeout) {
        got = co_await bh::with_timeout(idle_timeout, stream.receive(exchange.room()));
      } else {
        got = co_await stream.receive(exchange.room());
      }
      if (got == 0) co_return;
      if (!exchange.took(got)) continue;
      if (file_) {
        co_await file_.read(exchange.block(), exchange.next_offset());
        exchange.compute();
      }
      co_await stream.send_all(exchange.reply());
    }
  }

  const Service service_;
#ifdef SUITE_HAS_TLS
  std::optional<bh::TlsContext> tls_;
#endif
  bh::Runtime runtime_{{.cpu = {{.workers = two_workers}}, .blocking = {}}};
  bh::File file_;
  bh::Listener listener_;
};

}  // namespace

std::unique_ptr<Server> serve_with_bulkhead(const Service& service, bool try_inline) {
  return std::make_unique<BulkheadServer>(service, try_inline);
}

}  // namespace suite
