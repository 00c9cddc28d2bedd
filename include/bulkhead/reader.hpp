#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "bulkhead/io_pool.hpp"

namespace bulkhead {

/// Of a `Reader`.
struct ReaderOptions {
  std::size_t max_line = std::size_t{64} << 10;  ///< Bytes, without the line's end.
};

/// Reads lines and counted bytes from a source, through a buffer. The source must outlive it and
/// stay where it is. Make one call at a time. A call throws what the source does, and then has
/// taken nothing: it can be made again.
class Reader {
 public:
  /// From a `Socket`, a `TlsStream`, or anything else that has their `receive`.
  template <class Stream>
    requires requires(Stream& stream, std::span<std::byte> room) { stream.receive(room); }
  explicit Reader(Stream& stream, ReaderOptions options = {})
      : Reader(
            [&stream](std::span<std::byte> room) { return detail::as_task(stream.receive(room)); },
            options, false) {}
  /// From a file or a pipe, at its own position. A first line loses its byte-order mark.
  explicit Reader(const File& file, ReaderOptions options = {});
  Reader(const File&&, ReaderOptions = {}) = BULKHEAD_DELETE("the File must outlive its Reader");
  /// The same for any descriptor.
  Reader(IoPool& io, int fd, ReaderOptions options = {});

  /// The next line, without its LF or CRLF; null at the end. It lasts until the next call. A line
  /// longer than `max_line` is an `IoError` with `EMSGSIZE`, as soon as that many bytes have come.
  Task<std::optional<std::string_view>> read_line();
  /// Waits for at least one byte and gives the number read; 0 at the end. An empty buffer is a
  /// `UsageError`.
  Task<std::size_t> read_some(detail::BorrowedBuffer buffer BULKHEAD_BORROWED);
  /// Fills the buffer, unless the source ends first. Gives the number of bytes read.
  Task<std::size_t> read_all(detail::BorrowedBuffer buffer BULKHEAD_BORROWED);

  /// What has come from the source and has not been read. It lasts until the next call.
  std::string_view buffered() const noexcept { return {buffer_.data() + begin_, end_ - begin_}; }
  /// Whether the last call met the end of the source. If it gave a line, that had no line's end.
  bool met_end() const noexcept { return met_end_; }

 private:
  using Source = std::function<Task<std::size_t>(std::span<std::byte>)>;

  Reader(Source source, ReaderOptions options, bool may_have_mark);

  Task<std::optional<std::string_view>> take_line();
  Task<std::size_t> take_bytes(std::span<std::byte> target, std::size_t least);
  Task<> fill();
  void consume(std::size_t bytes) noexcept;

  Source source_;
  std::size_t max_line_;
  bool may_have_mark_;
  bool met_end_ = false;
  std::vector<char> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace bulkhead
