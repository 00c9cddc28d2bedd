#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <iterator>
#include <utility>

#include "bulkhead/detail/parallel/elements.hpp"

// The steps of a merge sort that one thread takes. Their comparators must not throw, and no bound
// depends on their answers being consistent.
namespace bulkhead::detail {

/// A comparator that keeps its first exception for later, and from then on finds all elements
/// equal. So a merge goes on to its end, and loses no element.
template <class Less>
class GuardedLess {
 public:
  explicit GuardedLess(Less& less) noexcept : less_(less) {}

  bool operator()(auto&& one, auto&& other) noexcept {
    if (has_failed_) [[unlikely]] {
      return false;
    }
    try {
      return static_cast<bool>(less_(one, other));
    } catch (...) {
      error_ = std::current_exception();
      has_failed_ = true;
      return false;
    }
  }

  void rethrow_failure() const {
    if (has_failed_) std::rethrow_exception(error_);
  }

 private:
  Less& less_;
  bool has_failed_ = false;
  std::exception_ptr error_;
};

template <class In, class Out>
void merge_moving(In low, In low_end, In high, In high_end, Out out, auto& less) {
  if (low != low_end && high != high_end && less(*high, *(low_end - 1))) {
    for (; low != low_end && high != high_end; ++out) {
      const bool takes_high = less(*high, *low);
      if constexpr (CheapToCopy<In>) {
        // No branch depends on the data.
        *out = *(takes_high ? high : low);
        high += takes_high;
        low += !takes_high;
      } else if (takes_high) {
        // With a branch, the processor can fetch what the next comparison reads during this one.
        *out = std::ranges::iter_move(high++);
      } else {
        *out = std::ranges::iter_move(low++);
      }
    }
  }
  detail::move_elements(high, high_end, detail::move_elements(low, low_end, out));
}

/// Merges each two neighbouring runs of `run` elements.
template <class In, class Out>
void merge_runs(In from, Out to, std::size_t length, std::size_t run, auto& less) {
  for (std::size_t begin = 0; begin < length; begin += 2 * run) {
    const In middle = advanced(from, std::min(begin + run, length));
    const In end = advanced(from, std::min(begin + 2 * run, length));
    detail::merge_moving(advanced(from, begin), middle, middle, end, advanced(to, begin), less);
  }
}

/// How many of the first `count` elements of the merge of two runs come from the lower one.
template <class It>
std::size_t merge_cut(It low, std::size_t low_size, It high, std::size_t high_size,
                      std::size_t count, auto& less) {
  std::size_t least = count - std::min(count, high_size), most = std::min(count, low_size);
  while (least < most) {
    const std::size_t taken = least + (most - least) / 2;
    if (less(*advanced(high, count - taken - 1), *advanced(low, taken))) {
      most = taken;
    } else {
      least = taken + 1;
    }
  }
  return least;
}

}  // namespace bulkhead::detail
