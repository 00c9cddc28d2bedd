#include "server.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <random>

namespace backend {
namespace {

using Parsed = RequestParser::State;

// A 503 is cheap but not free. Past this rate for each worker, a connection that was refused is
// left unread for a while, so that clients who ask again at once cannot crowd out the real work.
constexpr std::size_t unpaced_refusals_per_second = 250;
constexpr auto pause_after_refusal = 200ms;

bool has_queued_connection(const bh::Listener& listener) {
  pollfd query{listener.fd(), POLLIN, 0};
  return poll(&query, 1, 0) == 1;
}

}  // namespace

class Server::Connection {
 public:
  Connection(Server& server, bh::Socket socket)
      : server_(server), settings_(server.settings_), socket_(std::move(socket)) {}

  bh::Task<> serve() {
    for (milliseconds patience = settings_.client_timeout;; patience = settings_.idle_timeout) {
      parser_.feed(unread_);
      // One limit for the whole wait, which blank lines do not end.
      const bh::TimePoint limit = bh::this_task::now() + patience;
      while (parser_.state() == Parsed::idle) {
        is_idle_ = true;
        const bool has_more = co_await bh::with_deadline(limit, read_more());
        if (!has_more) co_return;
      }
      is_idle_ = false;
      const bool stays_open = co_await answer_one();
      if (!stays_open) break;
    }
    // Closing with unread bytes would reset the connection, and could cost the client its reply.
    socket_.shutdown();
    is_idle_ = true;
    co_await bh::with_timeout(settings_.client_timeout, [this]() -> bh::Task<> {
      for (std::size_t got = 1; got != 0;) got = co_await socket_.receive(buffer_);
    });
  }

  /// A request may be on its way to a connection that looks idle, so a drain does not close one at
  /// once. Its next reply says "Connection: close", and only one that stays silent is cut.
  bh::Task<> cut_when_drained() {
    co_await server_.draining_.wait();
    for (;;) {
      co_await bh::sleep_for(settings_.drain_linger);
      // What has arrived can still be read, and answered.
      if (is_idle_) socket_.shutdown(bh::Socket::Direction::receive);
    }
  }

 private:
  /// False at the end of the client's bytes.
  bh::Task<bool> read_more() {
    const std::size_t got = co_await socket_.receive(buffer_);
    unread_ = {buffer_.data(), got};
    was_read_in_drain_ = server_.draining_.is_set();
    parser_.feed(unread_);
    co_return got != 0;
  }

  /// The time limit is for the whole request, so a client that sends a byte at a time gains
  /// nothing.
  bh::Task<> read_rest() {
    for (bool has_more = true; has_more && parser_.state() == Parsed::partial;) {
      has_more = co_await read_more();
    }
  }

  /// Whether another request had begun to arrive before the drain did.
  bool owes_more() const {
    return !was_read_in_drain_ && unread_.find_first_not_of("\r\n") != std::string_view::npos;
  }

  /// False if the connection is to end.
  bh::Task<bool> answer_one() {
    Response response{400, "the request was cut short\n"};
    try {
      if (parser_.state() == Parsed::partial) {
        co_await bh::with_timeout(settings_.client_timeout, read_rest());
      }
    } catch (const bh::TimedOut&) {
      response = {408, "the request took too long to arrive\n"};
    }
    if (parser_.state() == Parsed::refused) response = parser_.refusal();
    const bool is_whole = parser_.state() == Parsed::complete;
    Request request = is_whole ? parser_.take() : Request();
    request.is_local = is_local_;

    const auto traced = trace_id.set(server_.trace_id_for(request));
    if (is_whole) response = co_await server_.handler_(request);
    response.headers += "X-Trace-Id: " + *trace_id.get() + "\r\n";
    server_.log_.detail("replied " + std::to_string(response.status));

    const bool stays_open = request.keep_alive && (!server_.draining_.is_set() || owes_more());
    const std::string wire = response.to_wire(stays_open, request.method != "HEAD");
    co_await bh::with_timeout(settings_.client_timeout, socket_.send_all(wire));
    if (stays_open && response.status == 503 && !server_.refusals_.try_acquire()) {
      co_await bh::sleep_for(pause_after_refusal);
    }
    co_return stays_open;
  }

  Server& server_;
  const Settings& settings_;
  const bh::Socket socket_;
  const bool is_local_ = socket_.peer_address().is_loopback();
  RequestParser parser_{settings_.max_body};
  std::array<char, 4096> buffer_;
  std::string_view unread_;
  bool was_read_in_drain_ = false;
  std::atomic<bool> is_idle_{true};
};

Server::Server(const Settings& settings, bh::CpuPool& cpu, Log& log, Handler handler)
    : settings_(settings),
      cpu_(cpu),
      log_(log),
      handler_(std::move(handler)),
      places_(settings.max_connections),
      refusals_(
          {.per_second = static_cast<double>(unpaced_refusals_per_second * cpu.stats().threads),
           .burst = unpaced_refusals_per_second}),
      next_trace_(std::uint64_t{std::random_device()()} << 32) {
  RequestParser::limit_header(settings.max_header);
}

bh::Task<> Server::run(bh::Listener listener) {
  auto accept_all = [&]() -> bh::Task<> {
    for (;;) co_await accept_one(listener);
  };
  const auto first = co_await bh::when_any(stopping_.wait(), accept_all);
  if (first.index != 0) std::get<1>(first.results).value();

  // The kernel has told these clients that they are connected.
  auto accept_backlog = [&]() -> bh::Task<> {
    while (has_queued_connection(listener)) {
      if (places_.available() == 0) draining_.set();  // Only those who leave can make room.
      co_await accept_one(listener);
    }
  };
  const milliseconds limit = settings_.drain_linger + settings_.deadline + 1s;
  static_cast<void>(co_await bh::as_result(bh::with_timeout(limit, accept_backlog)));
  listener.close();
  draining_.set();
  log_.write("draining");
  const auto every_place = co_await places_.acquire(settings_.max_connections);
}

bh::Task<> Server::accept_one(const bh::Listener& listener) {
  bh::Semaphore::Permit place = co_await places_.acquire();
  bh::Socket socket = co_await listener.accept();
  const bh::Status status =
      cpu_.post(converse(std::move(socket), std::move(place)), {.name = "connection"});
  if (status != bh::Status::ok) log_.problem("a connection was dropped: the pool is full");
}

bh::Task<> Server::converse(bh::Socket socket, bh::Semaphore::Permit /*place*/) {
  Connection connection(*this, std::move(socket));
  const auto first = co_await bh::when_any(connection.serve(), connection.cut_when_drained());
  try {
    std::get<0>(first.results).value();
  } catch (const bh::IoError& error) {  // Clients go away, or go silent. Neither is our fault.
    log_.detail(error.what());
  } catch (const bh::Stopped& stop) {
    log_.detail(stop.what());
  }
}

/// The client's own, if that is safe to put in a log and in a header.
std::string Server::trace_id_for(const Request& request) {
  const std::string& given = request.trace_id;
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  };
  if (!given.empty() && given.size() <= longest_trace_id && std::ranges::all_of(given, is_plain)) {
    return given;
  }
  std::array<char, 16> digits{};
  char* const start = digits.data();
  return {start, std::to_chars(start, start + digits.size(), next_trace_++, 16).ptr};
}

}  // namespace backend
