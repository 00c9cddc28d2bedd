#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "bulkhead/detail/parallel/loop.hpp"

namespace bulkhead::detail {

/// Finds the lowest index below a length that matches.
///
/// It goes in rounds that grow, each a loop over blocks. A thief would start in the middle of one,
/// maybe far beyond the match, so an item of the loop stands for whichever block is next in order.
class Search {
 public:
  explicit Search(std::size_t length) noexcept : found_(length), length_(length) {}

  /// `scan(begin, end)` gives the first match, or `end`. Gives the length if there is none.
  template <class Scan>
  std::size_t run(const Scan& scan) {
    std::size_t from = 0;
    std::size_t block = 1;
    do {
      const std::size_t count = std::min(length_ - from, std::max(3 * from, 4 * pool_size()));
      next_.store(from, relaxed);
      from += count;
      const auto chunk = [this, scan, block, limit = from](std::size_t begin, std::size_t end) {
        while (begin++ != end && scan_next(scan, block, limit)) continue;
      };
      const std::uint64_t start = rough_ticks();
      for_chunks("parallel_find_if", (count + block - 1) / block, BodyKind::by_item, {}, chunk);
      const std::uint64_t fitting = count * ticks_per_block / (rough_ticks() - start + 1);
      block = std::clamp<std::size_t>(fitting / pool_size(), 1, longest_block);
    } while (from < found_.load(relaxed));
    return found_.load(relaxed);
  }

 private:
  // Long enough to hide the claim's cache miss, and short enough to step out after.
  static constexpr std::uint64_t ticks_per_block = 12'000;
  static constexpr std::size_t longest_block = 2048;

  /// False if no later block of this round can matter.
  template <class Scan>
  bool scan_next(const Scan& scan, std::size_t block, std::size_t limit) {
    std::size_t at = next_.fetch_add(block, relaxed);
    std::size_t best = found_.load(relaxed);
    if (at >= best) return false;
    for (const std::size_t end = std::min(at + block, limit); at != end;) {
      this_thread.scope->throw_if_stopped();
      const std::size_t stop = std::min(at + longest_chunk_by_item, end);
      at = scan(at, stop);
      if (at == stop) continue;
      while (at < best && !found_.compare_exchange_weak(best, at, relaxed)) continue;
      return false;
    }
    return true;
  }

  // The ends of the loops order both.
  alignas(cache_line) std::atomic<std::size_t> next_{0};
  alignas(cache_line) std::atomic<std::size_t> found_;
  const std::size_t length_;
};

}  // namespace bulkhead::detail
