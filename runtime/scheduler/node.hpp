#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "bulkhead/detail/threads/thread_state.hpp"
#include "runtime/scheduler/idle_group.hpp"
#include "runtime/scheduler/inject_queue.hpp"

namespace bulkhead::detail {

class Worker;

using ResumptionQueue = InjectQueue<Runnable, &Runnable::next>;

/// What the workers of one pool share on one NUMA node.
struct Node {
  static constexpr unsigned max_workers = 4096;
  using Group = IdleGroup<>;

  /// Every worker that ever served here. The list only grows, so thieves need no lock.
  std::span<Worker* const> workers() const noexcept {
    const unsigned count = worker_count.load(acquire);  // Pairs with `Scheduler::add_worker`.
    note_acquire(&worker_count);
    return {slots.data(), count};
  }

  std::span<Group> groups() noexcept {
    // Not before the caller's push, or it could miss a new group whose worker has missed the push.
    return {idle.data(), (worker_count.load(seq_cst) + Group::size - 1) / Group::size};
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
  std::array<ResumptionQueue, 2> resumptions;  ///< Indexed by `Affinity::strict`.
  std::array<Group, max_workers / Group::size> idle;
  std::array<Worker*, max_workers> slots;
};

}  // namespace bulkhead::detail
