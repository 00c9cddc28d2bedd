#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <functional>
#include <iterator>

#include "bulkhead/detail/parallel/merge_sort.hpp"
#include "bulkhead/detail/parallel/partition.hpp"
#include "bulkhead/detail/parallel/serial_sorts.hpp"
#include "bulkhead/detail/parallel/spawn_group.hpp"
#include "bulkhead/parallel.hpp"
#include "bulkhead/this_task.hpp"

namespace bulkhead {
namespace detail {

/// Quicksort, which turns to heapsort where the recursion runs twice as deep as it should.
template <class It, class Less>
class Sort {
 public:
  Sort(It first, It last, Less& less) : first_(first), last_(last), less_(less) {}

  void run() {
    const WritingTo<It> writing;
    this_task::throw_if_stopped();
    const std::size_t size = length_of(first_, last_);
    if (size <= most_for_small_sort<It>) return detail::small_sort(first_, last_, less_);
    if (no_neighbours([&](It left) { return less(left + 1, left); })) return;
    if (no_neighbours([&](It left) { return less(left, left + 1); })) {
      return reverse();
    }
    const std::size_t share = size / pool_size();
    most_to_partition_alone_ = std::clamp(share, 4 * partition_piece, 256 * partition_piece);
    most_for_leaf_ = std::clamp(share / 8, least_to_fork - 1, most_for_index_sort);
    run_spawning("parallel_sort", [&](SpawnGroup& group) {
      group_ = &group;
      sort(first_, last_, 2 * static_cast<int>(std::bit_width(size)));
    });
  }

 private:
  static constexpr std::size_t least_to_fork = 128;

  bool less(It one, It other) const { return static_cast<bool>(less_(*one, *other)); }

  template <class OutOfOrder>
  bool no_neighbours(OutOfOrder out_of_order) const {
    const auto any_within = [&](std::size_t begin, std::size_t end) {
      const It stop = advanced(first_, end);
      for (It left = advanced(first_, begin); left != stop; ++left) {
        if (out_of_order(left)) return true;
      }
      return false;
    };
    // Most inputs give themselves away at once.
    constexpr std::size_t glance = most_for_small_sort<It>;
    if (any_within(0, glance)) return false;
    std::atomic<bool> found{false};
    parallel_for(glance, length_of(first_, last_) - 1, [&](std::size_t begin, std::size_t end) {
      if (!found.load(relaxed) && any_within(begin, end)) found.store(true, relaxed);
    });
    return !found.load(relaxed);
  }

  void reverse() const {
    const std::size_t size = length_of(first_, last_);
    parallel_for(std::size_t{0}, size / 2, [first = first_, size](std::size_t i) {
      std::ranges::iter_swap(advanced(first, i), advanced(first, size - 1 - i));
    });
  }

  /// A median of medians, of about as many samples as the square root of `size`.
  It choose_pivot(It first, std::size_t size) const {
    const auto sample = [&](std::size_t offset) {
      return size < 64 ? advanced(first, offset) : choose_pivot(advanced(first, offset), size / 8);
    };
    // Unevenly spaced, so as not to fall in step with periodic input.
    const It a = sample(size / 11), b = sample(size / 7 * 3), c = sample(size - size / 5 - 1);
    const bool a_before_b = less(a, b), b_before_c = less(b, c), a_before_c = less(a, c);
    const It outer = a_before_b == a_before_c ? c : a;
    return a_before_b == b_before_c ? b : outer;
  }

  /// Partitions what follows the pivot, which is at `first`, by `is_low(element, pivot)`.
  template <class IsLow>
  It partition(It first, It last, IsLow is_low) const {
    const auto against_pivot = [&] {
      if constexpr (CheapToCopy<It>) {
        return [is_low, pivot = *first](auto&& each) mutable { return is_low(each, pivot); };
      } else {
        return [is_low, first](auto&& each) { return is_low(each, *first); };
      }
    }();
    return length_of(first, last) <= most_to_partition_alone_
               ? detail::partition_serially(first + 1, last, against_pivot)
               : detail::partition_in_parallel(first + 1, last, against_pivot);
  }

  /// Invariant: the element before `first`, if there is one, is in its final place. So nobody
  /// writes to it, and nothing in the range is less.
  void sort(It first, It last, int depth_left) {
    const auto below = [&less = less_](auto&& each, auto&& pivot) -> bool {
      return static_cast<bool>(less(each, pivot));
    };
    const auto not_above = [below](auto&& each, auto&& pivot) { return !below(pivot, each); };

    while (length_of(first, last) > most_for_small_sort<It>) {
      if constexpr (CostlyToMove<It>) {
        if (length_of(first, last) <= most_for_leaf_) return detail::index_sort(first, last, less_);
      }
      if (depth_left-- == 0) return detail::heap_sort(first, last, less_);
      const It pivot = choose_pivot(first, length_of(first, last));
      if (pivot != first) std::ranges::iter_swap(first, pivot);
      if (first != first_ && !less(first - 1, first)) {
        // The pivot is the least key here, so one pass puts all its equals in their final places.
        this_task::throw_if_stopped();
        first = partition(first, last, not_above);
        continue;
      }
      const It middle = partition(first, last, below) - 1;
      if (middle != first) std::ranges::iter_swap(first, middle);
      if (length_of(first, last) >= least_to_fork) {
        group_->spawn([=, this] { sort(middle + 1, last, depth_left); });
        if (group_->is_over()) return;
        last = middle;
        continue;
      }
      sort(first, middle, depth_left);
      first = middle + 1;
    }
    detail::small_sort(first, last, less_);
  }

  // On a line of its own: thieves read all this while the caller's stack changes.
  alignas(cache_line) SpawnGroup* group_ = nullptr;
  It first_, last_;
  Less& less_;
  std::size_t most_to_partition_alone_ = 0;
  std::size_t most_for_leaf_ = 0;  // Of `index_sort`. A short input still needs its forks.
};

}  // namespace detail

/// Sorts in place, with O(n log n) comparisons at worst. Equal elements may change places.
/// Several workers call `less` at once. If it throws, or the job is stopped, the sort ends early
/// and throws, and the range holds its elements in some order. Call it inside a job.
template <std::random_access_iterator It, class Less = std::less<>>
void parallel_sort(It first, It last, Less less = {}) {
  detail::where_forks_work("parallel_sort",
                           [&] { detail::Sort<It, Less>(first, last, less).run(); });
}

/// The same, but equal elements keep their order. It needs room for a second copy of the elements,
/// and throws bad_alloc, with the range untouched, if there is none.
template <std::random_access_iterator It, class Less = std::less<>>
void parallel_stable_sort(It first, It last, Less less = {}) {
  detail::where_forks_work("parallel_stable_sort",
                           [&] { detail::MergeSort<It, Less>(first, last, less).run(); });
}

}  // namespace bulkhead
