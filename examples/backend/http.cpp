#include "http.hpp"

#include <strings.h>

#include <algorithm>
#include <utility>

namespace backend {
namespace {

RequestParser& owner_of(http_parser* parser) { return *static_cast<RequestParser*>(parser->data); }

}  // namespace

std::optional<std::string_view> Request::parameter(std::string_view name) const {
  for (std::string_view rest = query; !rest.empty();) {
    const std::string_view pair = rest.substr(0, rest.find('&'));
    const std::size_t equals = pair.find('=');
    if (equals < pair.size() && pair.substr(0, equals) == name) return pair.substr(equals + 1);
    rest.remove_prefix(std::min(rest.size(), pair.size() + 1));
  }
  return std::nullopt;
}

std::string Response::to_wire(bool keep_alive, bool with_body) const {
  std::string wire = "HTTP/1.1 " + std::to_string(status) + ' ';
  wire.reserve(256 + body.size());
  wire += http_status_str(static_cast<http_status>(status));
  wire.append("\r\nContent-Type: ").append(type);
  wire.append("\r\nContent-Length: ").append(std::to_string(body.size()));
  wire.append("\r\nConnection: ").append(keep_alive ? "keep-alive" : "close");
  wire.append("\r\n").append(headers).append("\r\n");
  if (with_body) wire += body;
  return wire;
}

// Any of the texts may come in several pieces.
const http_parser_settings RequestParser::callbacks = []() noexcept {
  http_parser_settings on{};
  on.on_message_begin = [](http_parser* parser) {
    owner_of(parser).state_ = State::partial;
    return 0;
  };
  on.on_url = [](http_parser* parser, const char* text, std::size_t size) {
    owner_of(parser).target_.append(text, size);
    return 0;
  };
  on.on_header_field = [](http_parser* parser, const char* text, std::size_t size) {
    RequestParser& self = owner_of(parser);
    if (std::exchange(self.in_value_, false)) self.field_.clear();
    self.field_.append(text, size);
    return 0;
  };
  on.on_header_value = [](http_parser* parser, const char* text, std::size_t size) {
    RequestParser& self = owner_of(parser);
    self.in_value_ = true;
    if (strcasecmp(self.field_.c_str(), "x-trace-id") == 0) {
      self.request_.trace_id.append(text, size);
    }
    return 0;
  };
  on.on_headers_complete = [](http_parser* parser) { return owner_of(parser).end_headers(); };
  on.on_body = [](http_parser* parser, const char* /*text*/, std::size_t size) {
    RequestParser& self = owner_of(parser);
    return self.check_body(self.body_size_ += size);
  };
  on.on_message_complete = [](http_parser* parser) {
    owner_of(parser).state_ = State::complete;
    http_parser_pause(parser, 1);
    return 0;
  };
  return on;
}();

RequestParser::RequestParser(std::uint32_t max_body) : max_body_(max_body) {
  http_parser_init(&parser_, HTTP_REQUEST);
  parser_.data = this;
}

/// Gives what a callback returns to stop the parser.
int RequestParser::refuse(int status, const std::string& why) {
  state_ = State::refused;
  refusal_ = {status, why + '\n'};
  return -1;
}

int RequestParser::check_body(std::uint64_t size) {
  if (size <= max_body_) return 0;
  return refuse(413, "the body is longer than " + std::to_string(max_body_) + " bytes");
}

int RequestParser::end_headers() {
  if (parser_.http_major != 1) return refuse(505, "this server speaks HTTP/1.1");
  if (target_.size() > UINT16_MAX) return refuse(414, "the target is too long");  // For `url`.
  http_parser_url url;
  http_parser_url_init(&url);
  if (http_parser_parse_url(target_.data(), target_.size(), 0, &url) != 0) {
    return refuse(400, "the target is not a URL");
  }
  request_.method = http_method_str(static_cast<http_method>(parser_.method));
  request_.path = target_.substr(url.field_data[UF_PATH].off, url.field_data[UF_PATH].len);
  request_.query = target_.substr(url.field_data[UF_QUERY].off, url.field_data[UF_QUERY].len);
  request_.keep_alive = http_should_keep_alive(&parser_) != 0 && parser_.upgrade == 0;
  return (parser_.flags & F_CONTENTLENGTH) != 0 ? check_body(parser_.content_length) : 0;
}

void RequestParser::feed(std::string_view& input) {
  if (input.empty()) return;  // The library would take that for the end of the stream.
  input.remove_prefix(http_parser_execute(&parser_, &callbacks, input.data(), input.size()));
  const auto error = static_cast<http_errno>(parser_.http_errno);
  if (error == HPE_OK || error == HPE_PAUSED || state_ == State::refused) return;
  refuse(error == HPE_HEADER_OVERFLOW ? 431 : 400, http_errno_description(error));
}

Request RequestParser::take() {
  http_parser_init(&parser_, HTTP_REQUEST);
  state_ = State::idle;
  target_.clear();
  body_size_ = 0;
  return std::exchange(request_, {});
}

}  // namespace backend
