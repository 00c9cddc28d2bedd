#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/pools/managed_pool.hpp"

namespace bulkhead::detail {

/// Which job waits for which, by their marks.
class WaitGraph {
 public:
  using Mark = std::uintptr_t;

  explicit WaitGraph(std::span<const JobSnapshot> jobs);

  /// Keeps only the waits that went on until `later` was listed. A listing takes a while, so the
  /// waits in one alone need never have held at once.
  void keep_those_in(const WaitGraph& later);

  /// At most 100.
  std::vector<std::vector<Mark>> cycles() const;

 private:
  struct Edge {
    Mark from;
    Mark to;
    std::uint32_t grants;

    friend auto operator<=>(const Edge&, const Edge&) = default;
  };

  std::span<const Edge> edges_from(Mark job) const;

  std::vector<Edge> edges_;  // Sorted.
};

}  // namespace bulkhead::detail
