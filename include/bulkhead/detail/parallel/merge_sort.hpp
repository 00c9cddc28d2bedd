#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <iterator>
#include <memory>
#include <vector>

#include "bulkhead/detail/parallel/loop.hpp"
#include "bulkhead/detail/parallel/serial_merges.hpp"
#include "bulkhead/detail/parallel/serial_sorts.hpp"

namespace bulkhead::detail {

/// Sorts blocks side by side, and then merges runs of twice the length in each pass, from the range
/// to a buffer and back. Each block of a pass's output is one item of a loop.
///
/// Invariant: a block that has begun is finished, whatever the comparator throws. If a pass ends
/// early, its other blocks are moved without comparing, so the range gets every element back.
template <class It, class Less>
class MergeSort {
  using T = std::iter_value_t<It>;

 public:
  MergeSort(It first, It last, Less& less)
      : first_(first), less_(less), length_(length_of(first, last)), blocks_(block_count()) {}
  MergeSort(const MergeSort&) = delete;
  MergeSort& operator=(const MergeSort&) = delete;

  ~MergeSort() {
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      if (blocks_[i].is_in_buffer) std::destroy(buffer_ + start(i), buffer_ + start(i + 1));
    }
    if (buffer_ != nullptr) std::allocator<T>().deallocate(buffer_, length_);
  }

  void run() {
    const WritingTo<It> writing;
    if (length_ != 0) buffer_ = std::allocator<T>().allocate(length_);
    sort({0, blocks_.size()});
  }

 private:
  struct Block {
    std::size_t cut = 0;  ///< Of the output before it in its pair of runs, what is from the lower.
    bool is_in_buffer = false;  ///< Its elements there have been constructed.
    bool is_merged = false;
  };

  /// Consecutive blocks, a power of four of them.
  struct Group {
    std::size_t first, end;
  };

  /// The positions of the two runs whose merge holds a block.
  struct Pair {
    std::size_t low, high, end;
  };

  static constexpr std::size_t longest_block = 4096;
  static constexpr std::size_t shortest_block = 8;

  /// A power of four, so that an even number of passes ends in the range.
  std::size_t block_count() const noexcept {
    std::size_t count = 1;
    while (length_ / count > longest_block ||
           (count < 2 * pool_size() && length_ / count >= 4 * shortest_block)) {
      count *= 4;
    }
    return count;
  }

  std::size_t start(std::size_t block) const noexcept {
    return std::min(length_, block * (length_ / blocks_.size() + 1));
  }

  /// For runs of this many blocks.
  Pair pair_of(std::size_t block, std::size_t run) const noexcept {
    const std::size_t first = block & ~(2 * run - 1);
    return {start(first), start(first + run), start(first + 2 * run)};
  }

  template <class Each>
  static void for_blocks(Group group, Each each) {
    const auto chunk = [each, first = group.first](std::size_t begin, std::size_t end) {
      for (std::size_t i = begin; i != end; ++i) each(first + i);
    };
    for_chunks("parallel_stable_sort", group.end - group.first, BodyKind::by_item, {}, chunk);
  }

  /// A large group goes quarter by quarter, so that most passes find their input in the caches.
  void sort(Group group) {
    const std::size_t count = group.end - group.first;
    std::size_t run = count / 4;
    if (run >= 8 * pool_size()) {
      for (std::size_t first = group.first; first != group.end; first += run)
        sort({first, first + run});
    } else {
      for_blocks(group, [this](std::size_t block) { sort_block(block); });
      run = 1;
    }
    for (; run < count; run *= 4) merge_four(group, run);
  }

  void merge_four(Group group, std::size_t run) {
    cut(group, first_, run);
    try {
      merge(group, first_, buffer_, run);
      cut(group, buffer_, 2 * run);
    } catch (...) {
      const std::size_t begin = start(group.first);
      detail::move_elements(buffer_ + begin, buffer_ + start(group.end), advanced(first_, begin));
      throw;
    }
    merge(group, buffer_, first_, 2 * run);
  }

  /// Leaves it in the range.
  void sort_block(std::size_t block) {
    const std::size_t length = start(block + 1) - start(block);
    const It own = advanced(first_, start(block));
    T* const spare = buffer_ + start(block);
    GuardedLess less(less_);
    // The elements begin in the buffer, so the number of passes must be odd.
    const auto passes = [&](std::size_t run) { return std::bit_width((length - 1) / run); };
    if (length == 0) return;
    std::size_t run = passes(4) % 2 == 1 ? 4 : 2;
    for (std::size_t i = 0; i < length; i += run) {
      detail::insertion_sort(advanced(own, i), advanced(own, std::min(i + run, length)), less);
    }
    std::ranges::uninitialized_move(own, advanced(own, length), spare, spare + length);
    blocks_[block].is_in_buffer = true;
    detail::merge_runs(spare, own, length, run, less);
    for (run *= 2; run < length; run *= 4) {
      detail::merge_runs(own, spare, length, run, less);
      detail::merge_runs(spare, own, length, 2 * run, less);
    }
    less.rethrow_failure();
  }

  /// Finds where each block's input begins, before any element has moved.
  template <class From>
  void cut(Group group, From from, std::size_t run) {
    for_blocks(group, [=, this](std::size_t block) {
      const auto [low, high, end] = pair_of(block, run);
      blocks_[block].cut = detail::merge_cut(advanced(from, low), high - low, advanced(from, high),
                                             end - high, start(block) - low, less_);
      blocks_[block].is_merged = false;
    });
    // An inconsistent comparator could make the inputs of two blocks overlap.
    for (std::size_t block = group.first; block != group.end; ++block) {
      if (block % (2 * run) == 0) continue;
      const std::size_t before = blocks_[block - 1].cut;
      blocks_[block].cut =
          std::clamp(blocks_[block].cut, before, before + start(block) - start(block - 1));
    }
  }

  /// However it ends, every element is in `to`.
  template <class From, class To>
  void merge(Group group, From from, To to, std::size_t run) {
    try {
      for_blocks(group, [=, this](std::size_t block) {
        GuardedLess less(less_);
        merge_block(from, to, block, run, less);
        less.rethrow_failure();
      });
    } catch (...) {
      const auto blind = [](auto&&, auto&&) { return false; };
      for (std::size_t block = group.first; block != group.end; ++block) {
        if (!blocks_[block].is_merged) merge_block(from, to, block, run, blind);
      }
      throw;
    }
  }

  template <class From, class To>
  void merge_block(From from, To to, std::size_t block, std::size_t run, auto& less) {
    const auto [low, high, end] = pair_of(block, run);
    const std::size_t first_cut = blocks_[block].cut;
    const std::size_t last_cut = (block + 1) % (2 * run) == 0 ? high - low : blocks_[block + 1].cut;
    const auto in_high = [&, low = low, high = high](std::size_t output, std::size_t cut) {
      return advanced(from, high + (output - low - cut));
    };
    blocks_[block].is_merged = true;
    detail::merge_moving(advanced(from, low + first_cut), advanced(from, low + last_cut),
                         in_high(start(block), first_cut), in_high(start(block + 1), last_cut),
                         advanced(to, start(block)), less);
  }

  It first_;
  Less& less_;
  std::size_t length_;
  std::vector<Block> blocks_;
  T* buffer_ = nullptr;
};

}  // namespace bulkhead::detail
