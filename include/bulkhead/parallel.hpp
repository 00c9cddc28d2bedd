#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/parallel/folding.hpp"
#include "bulkhead/detail/parallel/indices.hpp"
#include "bulkhead/detail/parallel/reduction.hpp"
#include "bulkhead/join.hpp"
#include "bulkhead/loop_options.hpp"

namespace bulkhead {

/// Asks `parallel_reduce` for the same grouping, and so the same floating-point result, on every
/// run and with any number of workers.
inline constexpr struct Deterministic {
} deterministic;

/// Calls `body(i)` for each i in [first, last), or `body(begin, end)` for chunks that cover it.
/// Several workers call the one `body` at once, each in the caller's floating-point mode.
///
/// A failure or a stop ends the loop between chunks. The first is thrown once all chunks have
/// returned, and later ones are dropped. It may be called wherever `join` may.
template <std::integral First, std::integral Last, class Body>
void parallel_for(First first, Last last, Body&& body, const LoopOptions& options = {}) {
  using Index = std::common_type_t<First, Last>;
  static_assert(std::invocable<Body&, Index> || std::invocable<Body&, Index, Index>,
                "the body of parallel_for takes (index) or (begin, end)");
  if constexpr (std::invocable<Body&, Index> || std::invocable<Body&, Index, Index>) {
    const detail::Indices<Index> indices(first, last);
    const auto chunk = [indices, run = detail::by_chunks<Index>(std::forward<Body>(body))](
                           std::size_t begin, std::size_t end) {
      run(indices.at(begin), indices.at(end));
    };
    detail::for_chunks("parallel_for", indices.length, detail::kind_of_body<Body, Index>, options,
                       chunk);
  }
}

/// Combines `map(i)` for each i in [first, last), or `map(begin, end)` for chunks, in order.
/// `combine` must be associative, with `identity` as its neutral value; it need not commute.
/// The sum has the type that `combine` returns, so an identity of `0` serves for doubles too. It
/// throws, and may be called, as `parallel_for`.
template <std::integral First, std::integral Last, class T, class Map, class Combine>
auto parallel_reduce(First first, Last last, T identity, Map&& map, Combine&& combine,
                     const LoopOptions& options = {}) {
  return detail::reduce<detail::Reduction>(first, last, identity, std::forward<Map>(map),
                                           std::forward<Combine>(combine), options);
}

/// The same, grouped by the length of the loop and by `options` alone.
template <std::integral First, std::integral Last, class T, class Map, class Combine>
auto parallel_reduce(Deterministic, First first, Last last, T identity, Map&& map,
                     Combine&& combine, const LoopOptions& options = {}) {
  return detail::reduce<detail::TreeReduction>(first, last, identity, std::forward<Map>(map),
                                               std::forward<Combine>(combine), options);
}

/// A reduction for large accumulators, which it changes in place. The caller and each steal get one
/// from `make()`, and add consecutive items to it by `add(sum, i)` or `add(sum, begin, end)`.
/// `merge(sum, std::move(later))` then joins neighbours, in order. Gives the one that is left. It
/// throws, and may be called, as `parallel_for`.
template <std::integral First, std::integral Last, std::invocable Make, class Add, class Merge>
auto parallel_fold(First first, Last last, Make&& make, Add&& add, Merge&& merge,
                   const LoopOptions& options = {}) {
  using Index = std::common_type_t<First, Last>;
  using Sum = std::remove_cvref_t<std::invoke_result_t<Make&>>;
  static_assert(std::invocable<Add&, Sum&, Index> || std::invocable<Add&, Sum&, Index, Index>,
                "parallel_fold adds by (sum&, index) or (sum&, begin, end)");
  static_assert(!std::invocable<Add&, Sum, Index> && !std::invocable<Add&, Sum, Index, Index>,
                "parallel_fold changes its sum in place: add must take it as Sum& or auto&");
  static_assert(std::invocable<Merge&, Sum&, detail::MergedAs<Merge, Sum>> &&
                    !std::invocable<Merge&, Sum, detail::MergedAs<Merge, Sum>>,
                "parallel_fold merges in place: merge must take (Sum&, Sum&& later)");
  auto add_chunk = detail::by_chunks<Index, Sum&>(std::forward<Add>(add));
  const detail::Folding<Sum, Index, Make, decltype(add_chunk), Merge> work{
      make, add_chunk, merge, {first, last}};
  std::optional<Sum> sum;
  detail::run_loop("parallel_fold", work.indices.length, detail::kind_of_body<Add, Sum&, Index>,
                   options, work, sum);
  return Sum(std::move(*sum));
}

}  // namespace bulkhead
