#pragma once

// The producer's side of sleep and wake, over the idle groups of all nodes. `Node` is a parameter
// so that the model checker runs this code.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace bulkhead::detail {

/// The nodes whose workers may run work that waits on `node`, nearest first.
template <class Node>
std::span<Node* const> takers_of(Node& node, bool strict) noexcept {
  return std::span(node.nearest).first(strict && !node.is_deserted() ? 1 : node.nearest.size());
}

/// Whether a worker sleeps that may run work that waits on `node`.
template <class Node>
bool has_sleepers_for(Node& node, bool strict) noexcept {
  return std::ranges::any_of(takers_of(node, strict), [](Node* taker) {
    return std::ranges::any_of(taker->groups(), &Node::Group::has_sleepers);
  });
}

/// Sees to it that somebody searches. Call after publishing work on `node`, and a fence. False if
/// all who may run it are busy.
template <class Node>
bool announce_work(Node& node, bool strict) noexcept {
  for (Node* taker : takers_of(node, strict)) {
    std::size_t first = 0;
    for (auto& group : taker->groups()) {
      // Such a worker cannot run until the caller lets it, which may be a whole time slice away.
      const auto is_held_up = [&](unsigned member) {
        const auto workers = taker->workers();
        return first + member < workers.size() && workers[first + member]->needs_callers_cpu();
      };
      // The lowest sleeper's cache is likely the warmest.
      const auto choose = [&](std::uint32_t sleepers) {
        const std::uint32_t others = sleepers & (sleepers - 1);
        const bool skips_lowest = others != 0 && is_held_up(std::countr_zero(sleepers));
        return static_cast<unsigned>(std::countr_zero(skips_lowest ? others : sleepers));
      };
      if (group.ensure_searcher(choose, is_held_up)) return true;
      first += Node::Group::size;
    }
  }
  return false;
}

}  // namespace bulkhead::detail
