#pragma once

// The IO pool reads blocks, the workers compress them, and the pieces are written in order.

#include <algorithm>
#include <bulkhead/bulkhead.hpp>
#include <optional>
#include <span>

#include "deflate.hpp"

/// Cuts what a descriptor gives into blocks, which are the same however the bytes arrive.
class Blocks {
 public:
  Blocks(bulkhead::IoPool& io, int fd) : io_(io), fd_(fd) {}

  bulkhead::Task<std::optional<Block>> next() {
    Block block{std::move(history_), std::string(block_size, '\0')};
    std::span room = std::as_writable_bytes(std::span(block.bytes));
    while (!ended_ && !room.empty()) {
      const std::size_t got = co_await io_.read_some(fd_, room);
      ended_ = got == 0;
      room = room.subspan(got);
    }
    const std::size_t size = block_size - room.size();
    if (size == 0) co_return std::nullopt;
    block.bytes.resize(size);
    history_ = block.bytes.substr(size - std::min(size, history_size));
    co_return std::move(block);
  }

 private:
  static constexpr std::size_t block_size = 256 << 10;

  bulkhead::IoPool& io_;
  int fd_;
  std::string history_;
  bool ended_ = false;
};

/// Holds at most `window` blocks at a time, however long the input or slow the output.
inline bulkhead::Task<> compress(bulkhead::IoPool& io, int from, int to, int level,
                                 std::size_t window) {
  bulkhead::WorkerLocal<Deflater> deflaters;
  Envelope envelope;
  co_await io.write_all(to, Envelope::header);
  co_await bulkhead::map_ordered(
      Blocks(io, from), {.window = window},
      [&](const Block& block) { return deflaters.local().compress(block, level); },
      [&](Piece piece) -> bulkhead::Task<> {
        envelope.add(piece);
        co_await io.write_all(to, piece.compressed);
      });
  const std::string trailer = envelope.trailer();
  co_await io.write_all(to, trailer);
}
