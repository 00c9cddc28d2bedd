#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/parallel/indices.hpp"

namespace bulkhead::detail {

/// The later sum is moved, if `merge` takes it so.
template <class Merge, class Sum>
using MergedAs = std::conditional_t<std::invocable<Merge&, Sum&, Sum>, Sum&&, Sum&>;

/// The work of `parallel_fold`.
template <class Sum, class Index, class Make, class Add, class Merge>
struct Folding {
  using Slot = std::optional<Sum>;
  static constexpr bool has_sums = true;
  static constexpr bool has_costly_start = true;

  void start(Slot& sum) const { sum.emplace(make()); }
  void add(Slot& sum, std::size_t begin, std::size_t end) const {
    add_chunk(*sum, indices.at(begin), indices.at(end));
  }
  void merge(Slot& sum, Slot& later) const {
    merge_sums(*sum, static_cast<MergedAs<Merge, Sum>>(*later));
  }

  Make& make;
  Add add_chunk;
  Merge& merge_sums;
  Indices<Index> indices;
};

}  // namespace bulkhead::detail
