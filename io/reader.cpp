#include "bulkhead/reader.hpp"

#include <algorithm>

#include "io/calls.hpp"

namespace bulkhead {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

// The buffer begins small, for the sake of many idle connections, and grows while reads fill it.
constexpr std::size_t smallest_buffer = std::size_t{4} << 10;
constexpr std::size_t ample_buffer = std::size_t{256} << 10;

}  // namespace

Reader::Reader(Source source, ReaderOptions options, bool may_have_mark)
    : source_(std::move(source)), max_line_(options.max_line), may_have_mark_(may_have_mark) {}

Reader::Reader(const File& file, ReaderOptions options)
    : Reader([&file](std::span<std::byte> room) { return detail::as_task(file.read_some(room)); },
             options, true) {}

Reader::Reader(IoPool& io, int fd, ReaderOptions options)
    : Reader(
          [&io, fd](std::span<std::byte> room) { return detail::as_task(io.read_some(fd, room)); },
          options, true) {}

/// Adds what one read of the source gives.
Task<> Reader::fill() {
  const bool was_full = end_ == buffer_.size();
  if (begin_ != 0) std::ranges::copy(buffered(), buffer_.begin());
  end_ -= std::exchange(begin_, 0);
  if (end_ == buffer_.size() || (was_full && buffer_.size() < ample_buffer)) {
    buffer_.resize(std::max(2 * buffer_.size(), smallest_buffer));
  } else if (end_ == 0 && buffer_.size() > ample_buffer) {
    buffer_ = std::vector<char>(ample_buffer);
  }
  const std::size_t got =
      co_await source_(std::as_writable_bytes(std::span(buffer_).subspan(end_)));
  end_ += got;
  met_end_ = got == 0;
}

void Reader::consume(std::size_t bytes) noexcept {
  begin_ += bytes;
  may_have_mark_ = false;
}

Task<std::optional<std::string_view>> Reader::take_line() {
  met_end_ = false;
  for (std::size_t searched = 0;;) {
    const std::string_view text = buffered();
    const std::size_t end = text.find('\n', searched);
    const bool is_whole = end != std::string_view::npos;
    std::string_view line = text.substr(0, end);
    const std::string_view start = line.substr(0, byte_order_mark.size());
    // A mark or a CR that is still incomplete must not count against the limit either.
    const bool may_go_on = !is_whole && !met_end_;
    if (may_have_mark_ &&
        (may_go_on ? byte_order_mark.starts_with(start) : start == byte_order_mark)) {
      line.remove_prefix(start.size());
    }
    if (!met_end_ && line.ends_with('\r')) line.remove_suffix(1);
    if (line.size() > max_line_) {
      throw IoError(EMSGSIZE,
                    "read a line longer than max_line, " + std::to_string(max_line_) + " bytes");
    }
    if (!may_go_on) {
      consume(is_whole ? end + 1 : text.size());
      if (!is_whole && line.empty()) co_return std::nullopt;
      co_return line;
    }
    searched = text.size();
    co_await fill();
  }
}

Task<std::size_t> Reader::take_bytes(std::span<std::byte> target, std::size_t least) {
  met_end_ = false;
  while (buffered().size() < least && !met_end_) co_await fill();
  const std::size_t size = buffered().copy(reinterpret_cast<char*>(target.data()), target.size());
  if (size != 0) consume(size);
  co_return size;
}

Task<std::optional<std::string_view>> Reader::read_line() {
  return detail::as_operation(take_line());
}

Task<std::size_t> Reader::read_some(detail::BorrowedBuffer buffer) {
  detail::require_room(buffer.view, "read_some");
  return detail::as_operation(take_bytes(buffer.view, 1));
}

Task<std::size_t> Reader::read_all(detail::BorrowedBuffer buffer) {
  return detail::as_operation(take_bytes(buffer.view, buffer.view.size()));
}

}  // namespace bulkhead
