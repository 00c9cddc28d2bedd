#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <utility>

#include "bulkhead/detail/parallel/indices.hpp"
#include "bulkhead/detail/parallel/tiling.hpp"
#include "bulkhead/loop_options.hpp"

namespace bulkhead {

/// The sizes of a loop over two or three dimensions, as in `Extents{rows, columns}`. The last is
/// the one whose neighbours are neighbours in memory.
template <std::size_t Dimensions>
struct Extents {
  static_assert(Dimensions == 2 || Dimensions == 3, "Extents takes two sizes, or three");

  /// A size below zero counts as zero.
  template <std::integral... Sizes>
    requires(sizeof...(Sizes) == Dimensions)
  constexpr explicit Extents(Sizes... given) noexcept
      : sizes{(given > 0 ? static_cast<std::size_t>(given) : 0)...} {}

  std::array<std::size_t, Dimensions> sizes;
};

template <std::integral... Sizes>
Extents(Sizes...) -> Extents<sizeof...(Sizes)>;

/// Calls `body(i, j)` or `body(i, j, k)` for each point, tile by tile, so that neighbours in every
/// direction are in the cache together. The options count points. It throws, and may be called, as
/// the loop over one dimension; more points than a `size_t` holds are a `UsageError`.
template <std::size_t Dimensions, class Body>
void parallel_for(const Extents<Dimensions>& extents, Body&& body,
                  const LoopOptions& options = {}) {
  const detail::Tiling<Dimensions> tiling(extents.sizes);
  const auto kept = detail::held_for_points<Dimensions>(std::forward<Body>(body));
  const auto chunk = [&tiling, kept](std::size_t begin, std::size_t end) {
    tiling.visit(begin, end, kept);
  };
  detail::for_chunks("parallel_for", tiling.points(), detail::BodyKind::by_item, options, chunk);
}

}  // namespace bulkhead
