// cpp-httplib parses requests and writes replies. Its own loop and sockets are not used: in the
// versions that distributions ship they accept without CLOEXEC, poll while a client is silent, read
// headers of any size, and fail on descriptors above 1,023.

#include "tools/admin/http.hpp"

#include <httplib.h>
#include <strings.h>

#include <array>
#include <csignal>
#include <mutex>

namespace bulkhead::detail::admin {
namespace {

// Hidden from httplib. It matches a range with a recursive regex, which a long one takes past the
// end of the stack, and it compresses at about 1 MB/s with no way to stop.
constexpr std::array<std::string_view, 2> costly_headers{"Range:", "Accept-Encoding:"};

// Which of these functions `Stream` has depends on its version, so none says `override`.
// NOLINTBEGIN(modernize-use-override)
class Exchange final : public httplib::Stream {
 public:
  explicit Exchange(std::string request) : request_(std::move(request)) {
    for (std::size_t end = 0; (end = request_.find('\n', end)) != std::string::npos;) {
      char* const line = &request_[++end];
      for (const std::string_view name : costly_headers) {
        if (strncasecmp(line, name.data(), name.size()) == 0) *line = '_';
      }
    }
  }

  ssize_t read(char* into, std::size_t size) {
    size = request_.copy(into, size, taken_);
    taken_ += size;
    return static_cast<ssize_t>(size);
  }

  ssize_t write(const char* from, std::size_t size) {
    reply.append(from, size);
    return static_cast<ssize_t>(size);
  }

  bool is_readable() const { return true; }
  [[maybe_unused]] bool is_writable() const { return true; }
  [[maybe_unused]] bool wait_readable() const { return true; }
  [[maybe_unused]] bool wait_writable() const { return true; }
  [[maybe_unused]] time_t duration() const { return 0; }
  void get_remote_ip_and_port(std::string&, int&) const {}
  void get_local_ip_and_port(std::string&, int&) const {}
  socket_t socket() const { return INVALID_SOCKET; }

  std::string reply;

 private:
  std::string request_;
  std::size_t taken_ = 0;
};
// NOLINTEND(modernize-use-override)

}  // namespace

class HttpServer::Parser final : httplib::Server {
 public:
  explicit Parser(std::function<Reply(const Request&)> route) : route_(std::move(route)) {
    // Routing comes before the body would be read, so none ever is.
    set_pre_routing_handler([this](const httplib::Request& in, httplib::Response& out) {
      Reply reply = reply_to(in);
      out.status = reply.status;
      out.body = std::move(reply.body);
      out.set_header("Content-Type", reply.type);
      return HandlerResponse::Handled;
    });
  }

  std::string answer(std::string request, Pause pause) {
    pause_ = std::move(pause);
    Exchange exchange(std::move(request));
    process(exchange);
    return std::move(exchange.reply);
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
                   pause_});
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
  Pause pause_;
};

HttpServer::HttpServer(std::function<Reply(const Request&)> route) {
  // httplib::Server's constructor has the whole process ignore SIGPIPE.
  static std::mutex one_at_a_time;
  const std::lock_guard locked(one_at_a_time);
  struct KeptDisposition {
    struct sigaction action{};
    KeptDisposition() { sigaction(SIGPIPE, nullptr, &action); }
    ~KeptDisposition() { sigaction(SIGPIPE, &action, nullptr); }
  } const kept;
  parser_ = std::make_unique<Parser>(std::move(route));
}

HttpServer::~HttpServer() = default;

std::string HttpServer::answer(std::string request, Pause pause) {
  return parser_->answer(std::move(request), std::move(pause));
}

}  // namespace bulkhead::detail::admin
