#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <type_traits>

#include "bulkhead/detail/base/compiler.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"

namespace bulkhead::detail {

/// Neighbouring elements share a word, as in `std::vector<bool>`, so only one thread may write.
template <class It>
concept PackedBits =
    std::same_as<std::iter_value_t<It>, bool> && !std::is_reference_v<std::iter_reference_t<It>>;

/// Keeps the forks in its block on this thread, if they write to `PackedBits`.
template <class It>
class [[nodiscard]] WritingTo {
 public:
  WritingTo() noexcept {
    if (!PackedBits<It>) return;
    this_thread.set_queues(nullptr);
    this_thread.serial = true;
  }
  WritingTo(const WritingTo&) = delete;
  WritingTo& operator=(const WritingTo&) = delete;
  ~WritingTo() {
    this_thread.set_queues(outer_);
    this_thread.serial = was_serial_;
  }

 private:
  WorkQueues* outer_ = this_thread.queues;
  bool was_serial_ = this_thread.serial;
};

/// Copying an element costs less than a mispredicted branch, and cannot fail.
template <class It, class T = std::iter_value_t<It>>
concept CheapToCopy =
    std::same_as<std::iter_reference_t<It>, T&> && sizeof(T) <= 16 &&
    std::is_trivially_copy_constructible_v<T> && std::is_trivially_destructible_v<T> &&
    std::is_copy_assignable_v<T> && std::is_nothrow_move_assignable_v<T>;

/// Moving an element costs several times what comparing its key does, and cannot fail.
template <class It>
concept CostlyToMove =
    std::is_lvalue_reference_v<std::iter_reference_t<It>> &&
    sizeof(std::iter_value_t<It>) >
        cache_line&& std::is_nothrow_move_constructible_v<std::iter_value_t<It>>&&
            std::is_nothrow_move_assignable_v<std::iter_value_t<It>>;

template <class It>
It advanced(It from, std::size_t steps) {
  return from + static_cast<std::iter_difference_t<It>>(steps);
}

/// `std::ranges::move`, which before C++23 takes no `PackedBits`.
template <class In, class Out>
Out move_elements(In first, In last, Out out) {
  for (; first != last; ++first, ++out) *out = std::ranges::iter_move(first);
  return out;
}

template <class It>
std::size_t length_of(It first, It last) {
  return static_cast<std::size_t>(last - first);
}

}  // namespace bulkhead::detail
