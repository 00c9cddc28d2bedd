#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/parallel/elements.hpp"
#include "bulkhead/this_task.hpp"

// The sorts that end quicksort's recursion. Unlike the standard library's, they never compare
// while an element is out of the range, so a comparator that throws loses nothing.
namespace bulkhead::detail {

/// Calls `exchange(i, j)` for each step of Batcher's merge-exchange network for `size` elements.
template <class Exchange>
constexpr void merge_exchange(std::size_t size, Exchange exchange) {
  const std::size_t widest = std::bit_ceil(size) / 2;
  for (std::size_t bit = widest; bit != 0; bit /= 2) {
    const auto pass = [&](std::size_t distance, std::size_t wanted) {
      for (std::size_t i = 0; i + distance < size; ++i) {
        if ((i & bit) == wanted) exchange(i, i + distance);
      }
    };
    pass(bit, 0);
    for (std::size_t span = widest; span != bit; span /= 2) pass(span - bit, bit);
  }
}

/// The networks for every size up to `Most`, end to end.
template <std::size_t Most>
struct Networks {
  static constexpr std::size_t total = [] {
    std::size_t count = 0;
    for (std::size_t size = 0; size <= Most; ++size) {
      merge_exchange(size, [&](std::size_t, std::size_t) { ++count; });
    }
    return count;
  }();

  constexpr Networks() {
    std::uint16_t count = 0;
    for (std::size_t size = 0; size <= Most; ++size) {
      merge_exchange(size, [&](std::size_t i, std::size_t j) {
        steps[count++] = {static_cast<std::uint8_t>(i), static_cast<std::uint8_t>(j)};
      });
      starts[size + 1] = count;
    }
  }

  std::array<std::array<std::uint8_t, 2>, total> steps{};
  std::array<std::uint16_t, Most + 2> starts{};
};

template <class It>
inline constexpr std::size_t most_for_small_sort = CheapToCopy<It> ? 24 : 12;

/// A sorting network has no branch that depends on the data.
template <CheapToCopy It, class Less>
void small_sort(It first, It last, Less& less) {
  static constexpr Networks<most_for_small_sort<It>> networks;
  const std::size_t size = length_of(first, last), end = networks.starts[size + 1];
  for (std::size_t step = networks.starts[size]; step != end; ++step) {
    const auto [i, j] = networks.steps[step];
    std::iter_value_t<It> one = first[i], other = first[j];
    const bool exchange = static_cast<bool>(less(other, one));
    first[i] = exchange ? other : one;
    first[j] = exchange ? one : other;
  }
}

/// Equal elements keep their order.
template <class It, class Less>
void insertion_sort(It first, It last, Less& less) {
  for (It next = first; next != last; ++next) {
    It place = next;
    while (place != first && less(*next, *(place - 1))) --place;
    if (place == next) continue;
    std::iter_value_t<It> held(std::ranges::iter_move(next));
    for (It hole = next; hole != place; --hole) *hole = std::ranges::iter_move(hole - 1);
    *place = std::move(held);
  }
}

template <class It, class Less>
void small_sort(It first, It last, Less& less) {
  detail::insertion_sort(first, last, less);
}

inline constexpr std::size_t most_for_index_sort = 256;

/// Merges runs of indices, and then moves each element once, along the cycles of that order.
template <class It, class Less>
void index_sort(It first, It last, Less& less) {
  const std::size_t size = length_of(first, last);
  BULKHEAD_ASSERT(size <= most_for_index_sort);
  std::array<std::uint8_t, 2 * most_for_index_sort> room;
  std::uint8_t* order = room.data();
  std::uint8_t* merged = order + most_for_index_sort;
  for (std::size_t i = 0; i < size; ++i) order[i] = static_cast<std::uint8_t>(i);
  for (std::size_t run = 1; run < size; run *= 2, std::swap(order, merged)) {
    this_task::throw_if_stopped();
    for (std::size_t out = 0; out < size;) {
      const std::size_t middle = std::min(out + run, size), end = std::min(middle + run, size);
      std::size_t left = out, right = middle;
      while (left < middle && right < end) {
        const bool takes_right = static_cast<bool>(less(first[order[right]], first[order[left]]));
        merged[out++] = order[takes_right ? right : left];
        right += takes_right;
        left += !takes_right;
      }
      while (left < middle) merged[out++] = order[left++];
      while (right < end) merged[out++] = order[right++];
    }
  }
  for (std::size_t start = 0; start < size; ++start) {
    if (order[start] == start) continue;
    std::iter_value_t<It> held(std::ranges::iter_move(advanced(first, start)));
    std::size_t hole = start;
    while (order[hole] != start) {
      *advanced(first, hole) = std::ranges::iter_move(first + order[hole]);
      hole = std::exchange(order[hole], static_cast<std::uint8_t>(hole));
    }
    *advanced(first, hole) = std::move(held);
    order[hole] = static_cast<std::uint8_t>(hole);
  }
}

template <class It, class Less>
void heap_sort(It first, It last, Less& less) {
  const auto at = [&](std::size_t i) { return advanced(first, i); };
  const auto sift_down = [&](std::size_t parent, std::size_t size) {
    this_task::throw_if_stopped();
    for (std::size_t child = 2 * parent + 1; child < size; child = 2 * parent + 1) {
      if (child + 1 < size && less(*at(child), *at(child + 1))) ++child;
      if (!less(*at(parent), *at(child))) return;
      std::ranges::iter_swap(at(parent), at(child));
      parent = child;
    }
  };
  std::size_t size = length_of(first, last);
  for (std::size_t parent = size / 2; parent-- != 0;) sift_down(parent, size);
  while (size > 1) {
    std::ranges::iter_swap(first, at(--size));
    sift_down(0, size);
  }
}

}  // namespace bulkhead::detail
