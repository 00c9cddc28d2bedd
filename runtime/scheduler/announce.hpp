#pragma once

// The producer's side of sleep and wake, over the idle groups of all nodes. `Node` is a parameter
// so that the model checker runs this code.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace bulkhead::detail {

inline constexpr std::size_t every_group = ~std::size_t{0};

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

/// `ensure_searcher` for one group of `node`.
template <class Node>
bool ensure_searcher_in(Node& node, std::size_t group) noexcept {
  // Such a worker cannot run until the caller lets it, which may be a whole time slice away.
  const auto is_held_up = [&](unsigned member) {
    const std::size_t slot = group * Node::Group::size + member;
    const auto workers = node.workers();
    return slot < workers.size() && workers[slot]->needs_callers_cpu();
  };
  // The lowest sleeper's cache is likely the warmest.
  const auto choose = [&](std::uint32_t sleepers) {
    const std::uint32_t others = sleepers & (sleepers - 1);
    const bool skips_lowest = others != 0 && is_held_up(std::countr_zero(sleepers));
    return static_cast<unsigned>(std::countr_zero(skips_lowest ? others : sleepers));
  };
  return node.groups()[group].ensure_searcher(choose, is_held_up);
}

/// Asks `test(taker, group)` of the groups that may run work on `node`, from `first` on, until it
/// is true.
template <class Node, class Test>
bool any_group(Node& node, bool strict, std::size_t first, Test&& test) noexcept {
  for (Node* taker : takers_of(node, strict)) {
    const std::size_t count = taker->groups().size();
    std::size_t group = first < count ? first : 0;
    for (std::size_t left = count; left > 0; --left, group = group + 1 < count ? group + 1 : 0) {
      if (test(*taker, group)) return true;
    }
  }
  return false;
}

/// Sees to it that somebody searches, by preference in the group `first`. Call after publishing
/// work on `node`, and a fence. False if all who may run it are busy.
template <class Node>
bool announce_work(Node& node, bool strict, std::size_t first = 0) noexcept {
  return any_group(node, strict, first, ensure_searcher_in<Node>);
}

/// Wakes one more sleeper, by preference in a group where nobody searches. No wake-up depends on
/// it: it lets a burst wake a large pool in few steps.
template <class Node>
void wake_another(Node& node, std::size_t first) noexcept {
  for (const bool needs_no_searcher : {true, false}) {
    const auto wakes = [&](Node& taker, std::size_t index) {
      auto& group = taker.groups()[index];
      return !(needs_no_searcher && group.searcher_count() != 0) && group.wake_any();
    };
    if (any_group(node, false, first, wakes)) return;
  }
}

/// Asks `test` of the workers of `node` that are not idle, until it is true. The others have
/// empty deques. It looks at no more than `groups` groups, from `first` on, and in each from the
/// `start`-th member on.
template <class Node, class Test>
bool any_busy_worker(Node& node, std::size_t first, std::size_t groups, unsigned start,
                     Test&& test) noexcept {
  constexpr unsigned size = Node::Group::size;
  const auto workers = node.workers();
  const std::size_t count = (workers.size() + size - 1) / size;
  for (std::size_t i = 0; i < std::min(count, groups); ++i) {
    const std::size_t group = count == 1 ? 0 : (first + i) % count;
    const std::uint32_t busy = node.groups()[group].busy();
    // Twice over, so that the members come in their order from any one of them.
    for (std::uint32_t left = (busy << size | busy) >> start % size & ((1U << size) - 1); left != 0;
         left &= left - 1) {
      const std::size_t slot = group * size + (start + std::countr_zero(left)) % size;
      if (slot < workers.size() && test(*workers[slot])) return true;
    }
  }
  return false;
}

}  // namespace bulkhead::detail
