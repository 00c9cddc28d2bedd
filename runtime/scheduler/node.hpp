#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "bulkhead/detail/scheduler/fork.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"
#include "runtime/scheduler/idle_group.hpp"
#include "runtime/scheduler/inject_queue.hpp"
#include "runtime/scheduler/set_aside_list.hpp"

namespace bulkhead::detail {

class Worker;

using ResumptionQueue = InjectQueue<Runnable, &Runnable::next>;

/// Where work from other threads waits for a node's workers. It has an inject queue for each kind.
///
/// A node has one inlet for its strict work, and one for each idle group, so that only a few
/// workers compete for each. Any worker of the node may take from any of them.
struct Inlet {
  static constexpr std::uint16_t strict = 0;
  static constexpr std::uint16_t first = 1;

  bool is_strict() const noexcept { return index == strict; }
  /// The idle group whose workers look here first.
  std::size_t group() const noexcept { return is_strict() ? 0 : index - first; }

  std::uint16_t node = 0;
  std::uint16_t index = first;

  friend bool operator==(const Inlet&, const Inlet&) = default;
};

/// What the workers of one pool share on one NUMA node.
struct Node {
  static constexpr unsigned max_workers = 4096;
  using Group = IdleGroup<>;

  static unsigned groups_for(std::size_t workers) noexcept {
    return static_cast<unsigned>((workers + Group::size - 1) / Group::size);
  }

  /// How many inlets it has, the strict one included. That is fixed.
  std::size_t inlet_count() const noexcept { return resumptions.size(); }

  /// Of those that are not strict, how many serve this many workers.
  unsigned inlets_for(unsigned workers) const noexcept {
    return std::clamp(groups_for(workers), 1U, static_cast<unsigned>(inlet_count()) - Inlet::first);
  }

  /// One of the first `count` that are not strict, for any `number`.
  Inlet inlet(std::size_t number, unsigned count) const noexcept {
    return {index, static_cast<std::uint16_t>(Inlet::first + (count == 1 ? 0 : number % count))};
  }

  /// Asks `test` of each inlet that may hold such work, from the `start`-th on, until it is true.
  template <class Test>
  bool any_inlet(bool strict, std::size_t start, Test&& test) const noexcept {
    if (strict) return test(Inlet{index, Inlet::strict});
    const unsigned count = inlets_for(worker_count.load(seq_cst));  // As in `groups`.
    for (unsigned i = 0; i < count; ++i) {
      if (test(inlet(start + i, count))) return true;
    }
    return false;
  }

  /// Every worker and entrant that ever served here. The list only grows, so thieves need no lock.
  std::span<Worker* const> workers() const noexcept {
    const unsigned count = worker_count.load(acquire);  // Pairs with `Scheduler::add_worker`.
    note_acquire(&worker_count);
    return {slots.data(), count};
  }

  std::span<Group> groups() noexcept {
    // Not before the caller's push, or it could miss a new group whose worker has missed the push.
    return {idle.data(), groups_for(worker_count.load(seq_cst))};
  }

  bool has_idle() noexcept {
    for (const Group& group : groups()) {
      if (group.has_idle()) return true;
    }
    return false;
  }

  /// A node that lost its workers gives up its strict work too, which would otherwise never run.
  bool is_deserted() const noexcept { return serving.load(seq_cst) == 0; }

  std::uint16_t index = 0;
  int id = 0;       ///< The kernel's number.
  int memory = -1;  ///< Where to allocate for it: `id`, or -1 if it has no CPUs to serve.
  std::vector<Node*> nearest;  ///< All nodes by distance, this one first.
  std::atomic<unsigned> worker_count{0};
  std::atomic<unsigned> serving{0};
  std::vector<ResumptionQueue> resumptions;  ///< By `Inlet::index`.
  SetAsideList<SetAside> set_aside;
  std::array<Group, max_workers / Group::size> idle;
  std::array<Worker*, max_workers> slots;
};

}  // namespace bulkhead::detail
