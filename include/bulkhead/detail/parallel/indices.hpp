#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/parallel/loop.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead::detail {

/// A loop's bounds in one type.
template <class Index>
class Indices {
  using Unsigned = std::make_unsigned_t<Index>;

 public:
  /// Their order is kept even if only one of them is signed.
  template <class First, class Last>
  Indices(First first, Last last) : first_(static_cast<Index>(first)) {
    if (std::cmp_less_equal(+last, +first)) return;
    if (std::is_unsigned_v<Index> && std::cmp_less(+first, 0)) {
      throw UsageError(
          "a loop starts below zero, but its end is unsigned: make both bounds signed");
    }
    length = static_cast<Unsigned>(static_cast<Unsigned>(last) - static_cast<Unsigned>(first_));
  }

  /// The index of the item with this number, or the end.
  Index at(std::size_t item) const noexcept {
    return static_cast<Index>(static_cast<Unsigned>(first_) + static_cast<Unsigned>(item));
  }

  std::size_t length = 0;

 private:
  Index first_;
};

/// A user's function, for a loop to keep. A small, plain temporary is copied, so that the compiler
/// knows that the items' stores leave it alone.
template <class... Args, class F>
auto held(F&& function) {
  if constexpr (TravelsByValue<F> && std::is_class_v<F> && std::invocable<const F&, Args...>) {
    return function;
  } else {
    return std::ref(function);
  }
}

/// A body, as one that takes `(leading..., begin, end)`, though it may take `(leading..., index)`.
template <class Index, class... Leading, class Body>
auto by_chunks(Body&& body) {
  if constexpr (std::invocable<Body&, Leading..., Index>) {
    return [kept = held<Leading..., Index>(std::forward<Body>(body))](Leading... leading,
                                                                      Index begin, Index end) {
      const auto own = kept;
      for (Index i = begin; i != end; ++i) own(leading..., i);
    };
  } else {
    return held<Leading..., Index, Index>(std::forward<Body>(body));
  }
}

template <class Body, class... ItemArgs>
inline constexpr BodyKind kind_of_body =
    std::invocable<Body&, ItemArgs...> ? BodyKind::by_item : BodyKind::by_chunk;

}  // namespace bulkhead::detail
