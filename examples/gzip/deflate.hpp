#pragma once

// The gzip format (RFC 1952), in pieces that can be made side by side and joined end to end.

#define ZLIB_CONST
#include <zlib.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

/// How far back a deflate stream may refer.
inline constexpr std::size_t history_size = 32 << 10;

struct Block {
  std::string history;  ///< The end of the block before, so that the cut costs no compression.
  std::string bytes;
};

struct Piece {
  std::string compressed;
  uLong crc = 0;
  std::size_t original_size = 0;
};

/// Keeps zlib's tables from one block to the next.
class Deflater {
 public:
  Deflater() = default;
  Deflater(const Deflater&) = delete;
  Deflater& operator=(const Deflater&) = delete;
  ~Deflater() { deflateEnd(&stream_); }

  /// A piece ends on a byte boundary and leaves the stream open, so that another can follow.
  Piece compress(const Block& block, int level) {
    start(level);
    check(deflateSetDictionary(&stream_, bytes_of(block.history), size_of(block.history)));

    constexpr std::size_t room_to_flush = 16;
    std::string out(deflateBound(&stream_, block.bytes.size()) + room_to_flush, '\0');
    stream_.next_in = bytes_of(block.bytes);
    stream_.avail_in = size_of(block.bytes);
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = size_of(out);
    check(deflate(&stream_, Z_SYNC_FLUSH));
    if (stream_.avail_out == 0) check(Z_BUF_ERROR);
    out.resize(out.size() - stream_.avail_out);
    return {std::move(out), crc32(0, bytes_of(block.bytes), size_of(block.bytes)),
            block.bytes.size()};
  }

 private:
  void start(int level) {
    constexpr int without_header = -MAX_WBITS, default_memory = 8;
    check(stream_.state != nullptr ? deflateReset(&stream_)
                                   : deflateInit2(&stream_, level, Z_DEFLATED, without_header,
                                                  default_memory, Z_DEFAULT_STRATEGY));
  }

  static void check(int result) {
    if (result != Z_OK) throw std::runtime_error(std::string("zlib: ") + zError(result));
  }
  static const Bytef* bytes_of(const std::string& text) {
    return reinterpret_cast<const Bytef*>(text.data());
  }
  static uInt size_of(const std::string& text) { return static_cast<uInt>(text.size()); }

  z_stream stream_{};
};

/// What goes before and after the pieces.
class Envelope {
 public:
  /// Deflate, from Unix, with no name and no time: equal inputs give equal files.
  static constexpr std::string_view header{"\x1f\x8b\x08\0\0\0\0\0\0\x03", 10};

  void add(const Piece& piece) {
    crc_ = crc32_combine(crc_, piece.crc, static_cast<z_off_t>(piece.original_size));
    size_ += piece.original_size;
  }

  std::string trailer() const {
    std::string bytes{'\x03', '\0'};  // An empty last block ends the deflate stream.
    for (const std::uint64_t field : {std::uint64_t{crc_}, size_}) {
      for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(field >> shift);
    }
    return bytes;
  }

 private:
  uLong crc_ = 0;
  std::uint64_t size_ = 0;
};
