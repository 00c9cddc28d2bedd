#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "bulkhead/detail/parallel/accumulator.hpp"
#include "bulkhead/detail/parallel/indices.hpp"

namespace bulkhead::detail {

/// Containers claim to be copyable whatever they hold.
template <class T>
constexpr bool is_copyable() {
  if constexpr (requires { requires !std::same_as<typename T::value_type, T>; }) {
    return std::copy_constructible<T> && is_copyable<typename T::value_type>();
  } else if constexpr (requires { typename T::second_type; }) {
    return std::copy_constructible<T> && is_copyable<typename T::first_type>() &&
           is_copyable<typename T::second_type>();
  } else {
    return std::copy_constructible<T>;
  }
}
template <class T>
concept Copyable = is_copyable<T>();

/// Sums each chunk by itself, and then adds that to the sum so far. One long run of additions would
/// lose the precision of floats, and take quadratic time with a `combine` that copies.
template <class Sum, class Index, class Map, class Combine>
struct Reducer {
  static constexpr bool maps_items = std::invocable<const Map&, Index>;
  /// For any other sum, a chunk's own costs something to make and to add.
  static constexpr bool is_light = std::is_trivially_copyable_v<Sum> && sizeof(Sum) <= 128;
  static constexpr BodyKind kind = maps_items && is_light ? BodyKind::by_item : BodyKind::by_chunk;

  /// Of one item or more. It looks for a stop, unless the chunk `IsShort` enough without.
  template <bool IsShort>
  Sum sum_of(Index begin, Index end) const {
    if constexpr (maps_items) {
      const Reducer own = *this;
      Sum sum = first_sum(begin);
      for (std::size_t count = 0; begin != end; ++begin) {
        if (!IsShort && ++count % longest_chunk_by_item == 0) this_thread.scope->throw_if_stopped();
        sum = static_cast<Sum>(own.combine(std::move(sum), own.map(begin)));
      }
      return sum;
    } else {
      return Sum(map(begin, end));
    }
  }

  /// Adds `later` to the end of `sum`.
  void append(std::optional<Sum>& sum, Sum&& later) const {
    if (!sum) {
      sum.emplace(std::move(later));
    } else {
      // Not assigned, which a sum of `map(begin, end)` need not allow.
      Sum both = static_cast<Sum>(combine(std::move(*sum), std::move(later)));
      sum.emplace(std::move(both));
    }
  }

  /// An identity that cannot be copied is not needed, as long as an item can stand for a sum.
  Sum first_sum(Index& begin) const {
    if constexpr (Copyable<Sum>) {
      return *identity;
    } else {
      static_assert(std::convertible_to<std::invoke_result_t<const Map&, Index>, Sum>,
                    "this sum cannot be copied, and an item is not one: use parallel_fold");
      return map(begin++);
    }
  }

  [[no_unique_address]] Map map;
  [[no_unique_address]] Combine combine;
  const Sum* identity;
};

template <class Sum, class Index, class Map, class Combine>
auto reducer(const Sum& identity, Map&& map, Combine&& combine) {
  auto kept_map = [&] {
    if constexpr (std::invocable<Map&, Index>) {
      return held<Index>(std::forward<Map>(map));
    } else {
      return held<Index, Index>(std::forward<Map>(map));
    }
  }();
  auto kept_combine = held<Sum, Sum>(std::forward<Combine>(combine));
  return Reducer<Sum, Index, decltype(kept_map), decltype(kept_combine)>{kept_map, kept_combine,
                                                                         &identity};
}

/// A `Reducer` as the work of a loop.
template <class Sum, class Index, class Reducer>
struct Reduction {
  /// A part's sum. The latest few hundred chunks are summed apart, again for precision.
  struct Slot {
    std::optional<Sum> earlier;
    std::optional<Sum> latest;
    std::uint8_t chunks = 0;
  };
  static constexpr bool has_sums = true;
  static constexpr bool has_costly_start = false;

  static void start(Slot& /*sum*/) {}

  void add(Slot& sum, std::size_t begin, std::size_t end) const {
    constexpr bool is_short = Reducer::kind == BodyKind::by_item;
    reducer.append(sum.latest,
                   reducer.template sum_of<is_short>(indices.at(begin), indices.at(end)));
    if (!std::is_integral_v<Sum> && ++sum.chunks == 0) [[unlikely]] {
      close_latest(sum);
    }
  }

  void merge(Slot& sum, Slot& later) const {
    if (std::optional<Sum>& more = total(later)) reducer.append(total(sum), std::move(*more));
  }

  /// Empty if there were no items.
  std::optional<Sum>& total(Slot& sum) const {
    if (!sum.earlier) return sum.latest;
    close_latest(sum);
    return sum.earlier;
  }

  [[gnu::noinline]] void close_latest(Slot& sum) const {
    if (sum.latest) reducer.append(sum.earlier, std::move(*sum.latest));
    sum.latest.reset();
  }

  [[gnu::always_inline]] std::optional<Sum>& run(Slot& sum) const {
    run_loop("parallel_reduce", indices.length, Reducer::kind, options, *this, sum);
    return total(sum);
  }

  Reducer reducer;
  Indices<Index> indices;
  const LoopOptions& options;
};

/// The same for `deterministic`. The loop's items are blocks of a fixed size, which are the leaves
/// of a fixed binary tree. A part holds the sums of the largest whole subtrees that it has seen.
template <class Sum, class Index, class Reducer>
struct TreeReduction {
  struct Subtree {
    std::size_t first;
    std::size_t blocks;
    std::optional<Sum> sum;
  };
  using Slot = std::vector<Subtree>;
  static constexpr bool has_sums = true;
  static constexpr bool has_costly_start = false;

  /// Where chunks may cost something each, they are fewer.
  static std::size_t block_size(std::size_t length, const CheckedOptions& options) {
    return options.rounded(Reducer::kind == BodyKind::by_item
                               ? std::min<std::size_t>(length / 256, 8192)
                               : std::min<std::size_t>(length / 48 + 1, 65'536));
  }

  std::size_t blocks() const noexcept {
    const std::size_t whole = indices.length / block, rest = indices.length % block;
    // A short rest joins the last block, if that stays within bounds.
    const bool joins = whole != 0 && rest < options.min_grain && rest <= options.max_grain - block;
    return whole + (rest == 0 || joins ? 0 : 1);
  }

  /// If it does not, it takes some of that block's items.
  std::size_t first_item(std::size_t number) const noexcept {
    if (number == blocks()) return indices.length;
    const std::size_t first = number * block;
    const bool is_short = number != 0 && indices.length - first < options.min_grain;
    return is_short && block != options.min_grain ? first - options.min_grain : first;
  }

  static void start(Slot& /*subtrees*/) {}

  void add(Slot& subtrees, std::size_t begin, std::size_t end) const {
    for (std::size_t number = begin; number != end; ++number) {
      this_thread.scope->throw_if_stopped();
      const Index from = indices.at(first_item(number)), to = indices.at(first_item(number + 1));
      push(subtrees, {number, 1,
                      std::optional<Sum>(std::in_place, reducer.template sum_of<false>(from, to))});
    }
  }

  void merge(Slot& subtrees, Slot& later) const {
    for (Subtree& subtree : later) push(subtrees, std::move(subtree));
  }

  void push(Slot& subtrees, Subtree&& right) const {
    for (subtrees.push_back(std::move(right)); subtrees.size() >= 2; subtrees.pop_back()) {
      Subtree &left = subtrees[subtrees.size() - 2], &last = subtrees.back();
      if (left.blocks != last.blocks || (left.first & left.blocks) != 0) return;
      reducer.append(left.sum, std::move(*last.sum));
      left.blocks *= 2;
    }
  }

  std::optional<Sum> run(Slot& subtrees) const {
    run_loop("parallel_reduce", blocks(), BodyKind::by_item,
             {.max_grain = options.max_grain / block}, *this, subtrees);
    std::optional<Sum> sum;
    for (Subtree& subtree : subtrees) reducer.append(sum, std::move(*subtree.sum));
    return sum;
  }

  Reducer reducer;
  Indices<Index> indices;
  const LoopOptions& given;
  CheckedOptions options{given};
  std::size_t block = block_size(indices.length, options);
};

template <template <class...> class Grouping, class First, class Last, class T, class Map,
          class Combine>
[[gnu::always_inline]] inline auto reduce(First first, Last last, T& identity, Map&& map,
                                          Combine&& combine, const LoopOptions& options) {
  using Index = std::common_type_t<First, Last>;
  using Sum = Accumulator<Index, T, Map, Combine>;
  auto neutral = static_cast<Sum>(std::move(identity));
  auto chunks =
      detail::reducer<Sum, Index>(neutral, std::forward<Map>(map), std::forward<Combine>(combine));
  using Work = Grouping<Sum, Index, decltype(chunks)>;
  typename Work::Slot sums;
  auto&& sum = Work{chunks, {first, last}, options}.run(sums);
  return Sum(std::move(sum ? *sum : neutral));
}

}  // namespace bulkhead::detail
