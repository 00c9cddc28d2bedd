#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "runtime/base/owned_fd.hpp"

namespace bulkhead::detail::admin {

inline constexpr std::size_t largest_request = 8192;

struct Request {
  std::string method;
  std::string path;
  std::multimap<std::string, std::string> parameters;
  /// Sleeps; false if the client left or the endpoint is closing.
  std::function<bool(std::chrono::milliseconds)> pause;
};

struct Reply {
  int status = 200;
  std::string type = "application/json";
  std::string body{};
};

/// Speaks HTTP on connections that another has accepted, one at a time, with one request each.
class HttpServer {
 public:
  /// Every wait ends once the descriptor `closing` is readable.
  HttpServer(std::function<Reply(const Request&)> route, int closing);
  ~HttpServer();

  void answer(const OwnedFd& connection);

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace bulkhead::detail::admin
