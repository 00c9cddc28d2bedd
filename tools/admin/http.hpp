#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>

namespace bulkhead::detail::admin {

/// Sleeps; false if the client left or the endpoint is closing.
using Pause = std::function<bool(std::chrono::milliseconds)>;

struct Request {
  std::string method;
  std::string path;
  std::multimap<std::string, std::string> parameters;
  Pause pause;
};

struct Reply {
  int status = 200;
  std::string type = "application/json";
  std::string body{};
};

/// Turns the bytes of an HTTP request into those of its reply, for one thread. It does no IO.
class HttpServer {
 public:
  explicit HttpServer(std::function<Reply(const Request&)> route);
  ~HttpServer();

  std::string answer(std::string request, Pause pause);

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace bulkhead::detail::admin
