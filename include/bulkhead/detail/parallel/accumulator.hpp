#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/base/compiler.hpp"

namespace bulkhead::detail {

/// An identity such as `0`, in a type that also holds the items. A class stays as it is.
template <class Identity, class Item>
struct Widened : std::type_identity<Identity> {};

template <class Identity, class Item>
  requires(!std::is_class_v<Identity> && !std::is_class_v<Item> && std::common_with<Identity, Item>)
struct Widened<Identity, Item> : std::common_type<Identity, Item> {};

template <class Sum, class Identity, class Operand, class Combine>
concept Accumulates = std::movable<Sum> && std::convertible_to<Identity, Sum> &&
                      std::is_invocable_r_v<Sum, Combine&, Sum, Sum> &&
                      std::is_invocable_r_v<Sum, Combine&, Sum, Operand>;

/// What `combine` returns, as in `std::ranges::fold_left`. If that cannot hold a sum, as with an
/// expression template, it is the identity's type.
template <class Identity, class Left, class Right, class Combine>
auto combined_type() {
  if constexpr (std::invocable<Combine&, Left, Right>) {
    using Sum = std::decay_t<std::invoke_result_t<Combine&, Left, Right>>;
    using Chosen = std::conditional_t<Accumulates<Sum, Identity, Right, Combine>, Sum, Identity>;
    return std::type_identity<Chosen>{};
  } else {
    return std::type_identity<Identity>{};
  }
}

template <class Index, class Identity, class Map, class Combine>
auto accumulator_type() {
  static_assert(std::invocable<Map&, Index> || std::invocable<Map&, Index, Index>,
                "the map of a reduction takes (index) or (begin, end), and no running sum");
  if constexpr (std::invocable<Map&, Index>) {
    using Item = std::invoke_result_t<Map&, Index>;
    using Start = typename Widened<Identity, std::remove_cvref_t<Item>>::type;
    return combined_type<Identity, Start, Item, Combine>();
  } else {
    // `combine` sees only sums here, and a generic one may not compile for two different types.
    using Item = std::invoke_result_t<Map&, Index, Index>;
    using Start = typename Widened<Identity, std::remove_cvref_t<Item>>::type;
    return combined_type<Identity, Start, Start, Combine>();
  }
}

/// The type in which a reduction sums.
template <class Index, class Identity, class Map, class Combine>
using Accumulator = typename decltype(accumulator_type<Index, Identity, Map, Combine>())::type;

}  // namespace bulkhead::detail
