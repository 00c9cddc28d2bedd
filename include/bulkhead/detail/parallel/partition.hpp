#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/parallel/elements.hpp"
#include "bulkhead/detail/parallel/stretches.hpp"
#include "bulkhead/parallel.hpp"

// Each partition moves the elements that satisfy `is_low` to the front and returns where they end.
// The range is a permutation whenever `is_low` is called, and no bound depends on its answers
// being consistent.
namespace bulkhead::detail {

/// Exchanges every element, needed or not, so that no branch depends on the data.
template <class It, class IsLow>
It partition_by_copying(It first, It last, IsLow is_low) {
  It boundary = first;
  // Counted, since GCC 13 warns that it cannot unroll a loop that compares iterators.
#pragma GCC unroll 4
  for (auto left = last - first; left != 0; --left, ++first) {
    std::iter_value_t<It> element = *first;
    const bool low = is_low(element);
    *first = *boundary;
    *boundary = element;
    boundary += low;
  }
  return boundary;
}

template <class It, class IsLow>
It partition_from_both_ends(It first, It last, IsLow& is_low) {
  for (; first != last; ++first) {
    if (is_low(*first)) continue;
    do {
      if (first == --last) return first;
    } while (!is_low(*last));
    std::ranges::iter_swap(first, last);
  }
  return first;
}

/// The offsets, within one block, of the elements that belong at the other end.
class Strays {
 public:
  static constexpr int block = 32;

  bool empty() const noexcept { return next_ == end_; }
  int take() noexcept {
    BULKHEAD_ASSERT(!empty());
    return offsets_[next_++];
  }

  /// `at(offset)` gives an iterator.
  template <class At, class IsStray>
  void find(At at, IsStray is_stray) {
    std::size_t found = 0;
    for (int offset = 0; offset < block; ++offset) {
      offsets_[found] = static_cast<std::uint8_t>(offset);
      found += is_stray(*at(offset));
    }
    next_ = 0;
    end_ = found;
    // A comparison reads little of a large element, and its swap would wait for each other line.
    using Reference = decltype(*at(0));
    if constexpr (std::is_lvalue_reference_v<Reference> && sizeof(Reference) > cache_line) {
      for (std::size_t i = 0; i < found; ++i) {
        prefetch(std::addressof(*at(offsets_[i])), std::min(sizeof(Reference), 8 * cache_line));
      }
    }
  }

 private:
  std::array<std::uint8_t, block> offsets_{};
  std::size_t next_ = 0, end_ = 0;
};

/// Until one side has none left. The offsets of `back` count down from `last`.
template <class It>
void exchange_strays(It first, Strays& front, It last, Strays& back) {
  const auto has_pair = [&] { return !front.empty() && !back.empty(); };
  if constexpr (CostlyToMove<It>) {
    // One long cycle takes two moves for a pair, where a swap takes three.
    if (!has_pair()) return;
    It hole = first + front.take();
    std::iter_value_t<It> held(std::ranges::iter_move(hole));
    for (bool is_front = false; !is_front || has_pair(); is_front = !is_front) {
      const It next = is_front ? first + front.take() : last - back.take();
      *std::exchange(hole, next) = std::ranges::iter_move(next);
    }
    *hole = std::move(held);
  } else {
    while (has_pair()) std::ranges::iter_swap(first + front.take(), last - back.take());
  }
}

/// Compares a block at each end without branching, then swaps only the elements that must move.
template <class It, class IsLow>
It partition_by_blocks(It first, It last, IsLow is_low) {
  constexpr std::iter_difference_t<It> block = Strays::block;
  Strays front, back;
  while (last - first >= 2 * block) {
    if (front.empty()) {
      front.find([&](int offset) { return first + offset; }, std::not_fn(std::ref(is_low)));
    }
    if (back.empty()) back.find([&](int offset) { return last - 1 - offset; }, std::ref(is_low));
    detail::exchange_strays(first, front, last - 1, back);
    if (front.empty()) first += block;
    if (back.empty()) last -= block;
  }
  return partition_from_both_ends(first, last, is_low);
}

template <class It, class IsLow>
It partition_serially(It first, It last, const IsLow& is_low) {
  if constexpr (CheapToCopy<It>) {
    return detail::partition_by_copying(first, last, is_low);
  } else {
    return detail::partition_by_blocks(first, last, is_low);
  }
}

inline constexpr std::size_t partition_piece = 16384;

/// Partitions pieces side by side, then swaps what lies on the wrong side of the common boundary.
template <class It, class IsLow>
It partition_in_parallel(It first, It last, const IsLow& is_low) {
  const std::size_t size = length_of(first, last);
  const auto start = [&](std::size_t piece) { return std::min(size, piece * partition_piece); };
  std::vector<std::size_t> splits((size + partition_piece - 1) / partition_piece);
  parallel_for(std::size_t{0}, splits.size(), [&](std::size_t piece) {
    const It begin = advanced(first, start(piece)), end = advanced(first, start(piece + 1));
    splits[piece] = length_of(first, detail::partition_serially(begin, end, is_low));
  });

  std::size_t boundary = 0;
  for (std::size_t piece = 0; piece < splits.size(); ++piece) {
    boundary += splits[piece] - start(piece);
  }
  Stretches highs_before, lows_after;
  for (std::size_t piece = 0; piece < splits.size(); ++piece) {
    highs_before.add(splits[piece], std::min(start(piece + 1), boundary));
    lows_after.add(std::max(start(piece), boundary), splits[piece]);
  }

  parallel_for(std::size_t{0}, highs_before.size(), [&](std::size_t begin, std::size_t end) {
    while (begin != end) {
      const auto high = highs_before.from(begin), low = lows_after.from(begin);
      const std::size_t count = std::min({high.length, low.length, end - begin});
      It one = advanced(first, high.position), other = advanced(first, low.position);
      for (std::size_t i = 0; i < count; ++i) std::ranges::iter_swap(one++, other++);
      begin += count;
    }
  });
  return advanced(first, boundary);
}

}  // namespace bulkhead::detail
