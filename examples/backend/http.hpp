#pragma once

#include <http_parser.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace backend {

struct Request {
  std::string_view method;
  std::string path;
  std::string query;
  std::string trace_id;  ///< The header X-Trace-Id, as it came.
  bool keep_alive = false;
  bool is_local = false;  ///< It came over loopback.

  /// As it is written in the query, without decoding.
  std::optional<std::string_view> parameter(std::string_view name) const;
};

struct Response {
  int status = 200;
  std::string body{};
  std::string_view type = "text/plain";
  std::string headers{};  ///< Further ones, each ending in CRLF.

  std::string to_wire(bool keep_alive, bool with_body) const;
};

/// Reads one request after another, within limits. Bodies are counted and dropped.
class RequestParser {
 public:
  enum class State : unsigned char { idle, partial, complete, refused };

  /// For the whole process.
  static void limit_header(std::uint32_t bytes) { http_parser_set_max_header_size(bytes); }

  explicit RequestParser(std::uint32_t max_body);
  RequestParser(const RequestParser&) = delete;
  RequestParser& operator=(const RequestParser&) = delete;

  /// Takes bytes from the front of `input`, up to the end of a request.
  void feed(std::string_view& input);

  State state() const { return state_; }
  /// When `complete`. The parser is then `idle`.
  Request take();
  /// When `refused`, after which the connection's bytes mean nothing.
  const Response& refusal() const { return refusal_; }

 private:
  static const http_parser_settings callbacks;

  int refuse(int status, const std::string& why);
  int check_body(std::uint64_t size);
  int end_headers();

  http_parser parser_{};
  const std::uint32_t max_body_;
  State state_ = State::idle;
  Request request_;
  Response refusal_;
  std::string target_;
  std::string field_;
  bool in_value_ = false;
  std::uint64_t body_size_ = 0;
};

}  // namespace backend
