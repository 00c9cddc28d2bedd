// The servers that Bulkhead's is measured against, as their libraries' users write them.

#include <unistd.h>

#include <csignal>
#include <list>
#include <optional>
#include <thread>

#include "bench/suite/servers.hpp"
#include "bench/suite/system.hpp"

#if defined(SUITE_HAS_ASIO) && defined(SUITE_HAS_TBB)
#define SUITE_HAS_ASIO_AND_TBB
#include <tbb/global_control.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#ifdef SUITE_HAS_TLS
#include <asio/ssl.hpp>
#endif
#endif
#ifdef SUITE_HAS_LIBUV
#include <uv.h>
#endif

namespace suite {
namespace {

#ifdef SUITE_HAS_ASIO_AND_TBB
/// One thread for the sockets. Two oneTBB workers compute, and read the file with a plain pread.
template <class Stream>
class AsioServer final : public Server {
  using Tcp = asio::ip::tcp;

 public:
  /// `wrap` makes a stream of a new connection.
  AsioServer(const Service& service, std::function<Stream(Tcp::socket)> wrap)
      : service_(service),
        wrap_(std::move(wrap)),
        is_mixed_(!service.data.empty()),
        file_(open_file(is_mixed_ ? service.data : "/dev/null")) {
    accept();
    thread_ = std::thread([this] { context_.run(); });
  }

  ~AsioServer() noexcept override {
    context_.stop();
    thread_.join();
    arena_.execute([this] { tasks_.wait(); });
  }

  std::uint16_t port() const override { return port_; }

 private:
  struct Session {
    void close() { socket.lowest_layer().close(); }

    Stream socket;
    Exchange exchange;
    asio::steady_timer timer;
  };

  void accept() {
    acceptor_.async_accept([this](std::error_code error, Tcp::socket socket) {
      if (error) return;
      socket.set_option(Tcp::no_delay(true));
      sessions_.push_back({wrap_(std::move(socket)),
                           Exchange(sessions_.size(), service_.has_large_reply),
                           asio::steady_timer(context_)});
      begin(sessions_.back());
      accept();
    });
  }

  void begin(Session& session) {
    if constexpr (std::is_same_v<Stream, Tcp::socket>) {
      receive(session);
    } else {
      session.socket.async_handshake(Stream::server, [this, &session](std::error_code error) {
        error ? session.close() : receive(session);
      });
    }
  }

  void receive(Session& session) {
    if (service_.has_idle_timeout) {
      session.timer.expires_after(idle_timeout);
      session.timer.async_wait([&session](std::error_code cancelled) {
        if (!cancelled) session.close();
      });
    }
    const std::span<std::byte> room = session.exchange.room();
    session.socket.async_read_some(asio::buffer(room.data(), room.size()),
                                   [this, &session](std::error_code error, std::size_t got) {
                                     if (error) return session.close();
                                     if (!session.exchange.took(got)) return receive(session);
                                     is_mixed_ ? work(session) : reply(session);
                                   });
  }

  void work(Session& session) {
    arena_.enqueue(tasks_.defer([this, &session] {
      const std::span<std::byte> block = session.exchange.block();
      const auto offset = static_cast<off_t>(session.exchange.next_offset());
      checked(pread(file_.get(), block.data(), block.size(), offset), "pread");
      session.exchange.compute();
      asio::post(context_, [this, &session] { reply(session); });
    }));
  }

  void reply(Session& session) {
    const std::string_view text = session.exchange.reply();
    asio::async_write(session.socket, asio::buffer(text.data(), text.size()),
                      [this, &session](std::error_code error, std::size_t /*sent*/) {
                        error ? session.close() : receive(session);
                      });
  }

  const Service service_;
  const std::function<Stream(Tcp::socket)> wrap_;
  const bool is_mixed_;
  const OwnedFd file_;
  // The limit counts the main thread, which takes no part.
  tbb::global_control limit_{tbb::global_control::max_allowed_parallelism, two_workers + 1};
  tbb::task_arena arena_{two_workers, 0};
  tbb::task_group tasks_;
  asio::io_context context_{1};
  Tcp::acceptor acceptor_{context_, {asio::ip::address_v4::loopback(), 0}};
  const std::uint16_t port_ = acceptor_.local_endpoint().port();
  std::list<Session> sessions_;
  std::thread thread_;
};
#endif

#ifdef SUITE_HAS_LIBUV
/// One thread.
class LibuvServer final : public Server {
 public:
  LibuvServer() {
    require(uv_loop_init(&loop_) == 0, "uv_loop_init failed");
    loop_.data = this;
    uv_async_init(&loop_, &stop_, [](uv_async_t* stop) {
      uv_walk(stop->loop, [](uv_handle_t* handle, void* /*argument*/) { end(handle); }, nullptr);
    });
    uv_tcp_init(&loop_, &listener_);
    sockaddr_in address{};
    auto* native = reinterpret_cast<sockaddr*>(&address);
    int size = sizeof address;
    require(uv_ip4_addr("127.0.0.1", 0, &address) == 0 && uv_tcp_bind(&listener_, native, 0) == 0 &&
                uv_listen(stream_of(listener_), SOMAXCONN, &on_connection) == 0 &&
                uv_tcp_getsockname(&listener_, native, &size) == 0,
            "libuv cannot listen");
    port_ = ntohs(address.sin_port);
    thread_ = std::thread([this] {
      sigset_t broken_pipe;
      sigemptyset(&broken_pipe);
      sigaddset(&broken_pipe, SIGPIPE);
      pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
      uv_run(&loop_, UV_RUN_DEFAULT);
    });
  }

  ~LibuvServer() override {
    uv_async_send(&stop_);
    thread_.join();
    uv_loop_close(&loop_);
  }

  std::uint16_t port() const override { return port_; }

 private:
  struct Session {
    uv_tcp_t socket{};
    Exchange exchange{0};
  };

  static uv_stream_t* stream_of(uv_tcp_t& tcp) { return reinterpret_cast<uv_stream_t*>(&tcp); }

  static void end(uv_handle_t* handle) {
    if (uv_is_closing(handle) == 0) uv_close(handle, nullptr);
  }

  static void on_connection(uv_stream_t* listener, int /*status*/) {
    Session& session = static_cast<LibuvServer*>(listener->loop->data)->sessions_.emplace_back();
    uv_tcp_init(listener->loop, &session.socket);
    session.socket.data = &session.exchange;
    if (uv_accept(listener, stream_of(session.socket)) != 0) return;
    uv_tcp_nodelay(&session.socket, 1);
    uv_read_start(stream_of(session.socket), &give_room, &on_bytes);
  }

  static void give_room(uv_handle_t* socket, std::size_t /*wanted*/, uv_buf_t* buffer) {
    const std::span<std::byte> room = static_cast<Exchange*>(socket->data)->room();
    *buffer = {reinterpret_cast<char*>(room.data()), room.size()};
  }

  static void on_bytes(uv_stream_t* socket, ssize_t got, const uv_buf_t* /*buffer*/) {
    auto& exchange = *static_cast<Exchange*>(socket->data);
    if (got >= 0 && !exchange.took(static_cast<std::size_t>(got))) return;
    // The socket's buffer is empty, since the last reply was read, and so takes all of this one.
    const uv_buf_t reply{const_cast<char*>(exchange.reply().data()), exchange.reply().size()};
    if (got < 0 || uv_try_write(socket, &reply, 1) < 0) end(reinterpret_cast<uv_handle_t*>(socket));
  }

  uv_loop_t loop_{};
  uv_async_t stop_{};
  uv_tcp_t listener_{};
  std::uint16_t port_ = 0;
  std::list<Session> sessions_;
  std::thread thread_;
};
#endif

}  // namespace

std::unique_ptr<Server> serve_with_asio([[maybe_unused]] const Service& service) {
#ifdef SUITE_HAS_ASIO_AND_TBB
  using Socket = asio::ip::tcp::socket;
#ifdef SUITE_HAS_TLS
  if (!service.certificate.empty()) {
    const auto tls = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
    tls->use_certificate_chain_file(service.certificate);
    tls->use_private_key_file(service.certificate, asio::ssl::context::pem);
    using Stream = asio::ssl::stream<Socket>;
    return std::make_unique<AsioServer<Stream>>(
        service, [tls](Socket socket) { return Stream(std::move(socket), *tls); });
  }
#endif
  return std::make_unique<AsioServer<Socket>>(service, [](Socket socket) { return socket; });
#else
  return nullptr;
#endif
}

std::unique_ptr<Server> serve_with_libuv() {
#ifdef SUITE_HAS_LIBUV
  return std::make_unique<LibuvServer>();
#else
  return nullptr;
#endif
}

}  // namespace suite
