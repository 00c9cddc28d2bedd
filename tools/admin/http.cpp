// cpp-httplib parses requests and writes replies. Its own loop and sockets are not used: in the
// versions that distributions ship they accept without CLOEXEC, poll while a client is silent, read
// headers of any size, and fail on descriptors above 1,023.

#include "tools/admin/http.hpp"

#include <httplib.h>
#include <poll.h>
#include <strings.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>

namespace bulkhead::detail::admin {
namespace {

using SteadyClock = std::chrono::steady_clock;
constexpr std::chrono::seconds time_to_ask{10};
constexpr std::chrono::seconds time_to_take_reply{60};

// Hidden from httplib. It matches a range with a recursive regex, which a long one takes past the
// end of the stack, and it compresses at about 1 MB/s with no way to stop.
constexpr std::array<std::string_view, 2> costly_headers{"Range:", "Accept-Encoding:"};

// Which of these functions `Stream` has depends on its version, so none says `override`.
// NOLINTBEGIN(modernize-use-override)
class Connection final : public httplib::Stream {
 public:
  Connection(int fd, int closing) : fd_(fd), closing_(closing) {}

  ssize_t read(char* into, std::size_t size) {
    if (replying_) return 0;  // Newer versions go on to drain a body, which may never come.
    if (taken_ == line_end_ && !receive_line()) return -1;
    size = std::min(size, line_end_ - taken_);
    std::copy_n(&request_[taken_], size, into);
    taken_ += size;
    return static_cast<ssize_t>(size);
  }

  ssize_t write(const char* from, std::size_t size) {
    if (!std::exchange(replying_, true)) deadline_ = SteadyClock::now() + time_to_take_reply;
    for (std::size_t done = 0; done < size;) {
      if (wait(POLLOUT, deadline_) != Woken::ready) return -1;
      const ssize_t sent = ::send(fd_, from + done, size - done, MSG_NOSIGNAL);
      if (sent < 0 && errno != EAGAIN && errno != EINTR) return -1;
      if (sent > 0) done += sent;
    }
    return static_cast<ssize_t>(size);
  }

  bool pause(std::chrono::milliseconds length) const {
    return wait(0, SteadyClock::now() + length) == Woken::in_time;  // A hang-up is always reported.
  }

  // `read` and `write` do the waiting.
  bool is_readable() const { return true; }
  [[maybe_unused]] bool is_writable() const { return true; }
  [[maybe_unused]] bool wait_readable() const { return true; }
  [[maybe_unused]] bool wait_writable() const { return true; }
  [[maybe_unused]] time_t duration() const { return 0; }
  void get_remote_ip_and_port(std::string&, int&) const {}
  void get_local_ip_and_port(std::string&, int&) const {}
  socket_t socket() const { return INVALID_SOCKET; }

 private:
  enum class Woken : unsigned char { ready, in_time, closing };

  bool receive_line() {
    char* const line = request_.data() + taken_;
    for (; line_end_ == taken_ || request_[line_end_ - 1] != '\n'; ++line_end_) {
      while (line_end_ == received_) {
        if (received_ == request_.size() || wait(POLLIN, deadline_) != Woken::ready) return false;
        const ssize_t got = ::recv(fd_, &request_[received_], request_.size() - received_, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) return false;
        if (got > 0) received_ += got;
      }
    }
    for (const std::string_view name : costly_headers) {
      if (strncasecmp(line, name.data(), name.size()) == 0) *line = '_';
    }
    return true;
  }

  Woken wait(short events, SteadyClock::time_point until) const {
    while (true) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - SteadyClock::now());
      if (left.count() <= 0) return Woken::in_time;
      std::array<pollfd, 2> watched{{{fd_, events, 0}, {closing_, POLLIN, 0}}};
      if (::poll(watched.data(), watched.size(), static_cast<int>(left.count())) <= 0) continue;
      return watched[1].revents != 0 ? Woken::closing : Woken::ready;
    }
  }

  int fd_;
  int closing_;
  SteadyClock::time_point deadline_ = SteadyClock::now() + time_to_ask;
  bool replying_ = false;
  std::array<char, largest_request> request_{};
  std::size_t received_ = 0;
  std::size_t line_end_ = 0;
  std::size_t taken_ = 0;
};
// NOLINTEND(modernize-use-override)

}  // namespace

class HttpServer::Parser final : httplib::Server {
 public:
  Parser(std::function<Reply(const Request&)> route, int closing)
      : route_(std::move(route)), closing_(closing) {
    // Routing comes before the body would be read, so none ever is.
    set_pre_routing_handler([this](const httplib::Request& in, httplib::Response& out) {
      Reply reply = reply_to(in);
      out.status = reply.status;
      out.body = std::move(reply.body);
      out.set_header("Content-Type", reply.type);
      return HandlerResponse::Handled;
    });
  }

  void answer(const OwnedFd& socket) {
    Connection connection(socket.get(), closing_);
    connection_ = &connection;
    process(connection);
    connection_ = nullptr;
  }

 private:
  Reply reply_to(const httplib::Request& in) const {
    const std::string length = in.get_header_value("Content-Length");
    if ((!length.empty() && length != "0") || in.has_header("Transfer-Encoding")) {
      return {413, "text/plain", "a request has no body: put its parameters in the URL\n"};
    }
    return route_({in.method == "HEAD" ? "GET" : in.method,
                   in.path,
                   {in.params.begin(), in.params.end()},
                   [this](std::chrono::milliseconds time) { return connection_->pause(time); }});
  }

  void process(auto& stream) {
    bool closed = false;
    if constexpr (requires { this->process_request(stream, true, closed, nullptr); }) {
      process_request(stream, true, closed, nullptr);
    } else {
      process_request(stream, "", 0, "", 0, true, closed, nullptr);
    }
  }

  std::function<Reply(const Request&)> route_;
  int closing_;
  const Connection* connection_ = nullptr;
};

HttpServer::HttpServer(std::function<Reply(const Request&)> route, int closing) {
  // httplib::Server's constructor has the whole process ignore SIGPIPE.
  static std::mutex one_at_a_time;
  const std::lock_guard locked(one_at_a_time);
  struct KeptDisposition {
    struct sigaction action{};
    KeptDisposition() { sigaction(SIGPIPE, nullptr, &action); }
    ~KeptDisposition() { sigaction(SIGPIPE, &action, nullptr); }
  } const kept;
  parser_ = std::make_unique<Parser>(std::move(route), closing);
}

HttpServer::~HttpServer() = default;

void HttpServer::answer(const OwnedFd& connection) { parser_->answer(connection); }

}  // namespace bulkhead::detail::admin
