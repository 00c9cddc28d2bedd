// How a scheduler's workers start, move and retire.

#include <sched.h>

#include <algorithm>

#include "runtime/scheduler/scheduler.hpp"

namespace bulkhead::detail {
namespace {

using Duty = Worker::Duty;

// New threads wait for one of these, so that a failed resize runs nothing on them.
enum : std::uint32_t { undecided, go_ahead, stand_down };

void decide(NativeSync::Word& go, std::uint32_t decision) noexcept {
  note_release(&go);
  go.store(decision, release);  // Pairs with `await_decision`.
  NativeSync::wake(go);
}

bool await_decision(NativeSync::Word& go) noexcept {
  while (go.load(acquire) == undecided) NativeSync::wait(go, undecided);
  note_acquire(&go);
  return go.load(relaxed) == go_ahead;
}

}  // namespace

struct Scheduler::Assignment {
  Worker* worker;
  Node* node;
  const ThreadPlan* where;
  Duty was;
};

Worker& Scheduler::add_worker(Node& node, std::size_t index) {
  const unsigned slot = node.worker_count.load(relaxed);
  if (slot == Node::max_workers) throw UsageError("a node holds at most 4096 workers of one pool");
  workers_.push_back(make_placed<Worker>(placer_, node.id, *this, node, slot, index));
  node.slots[slot] = workers_.back().get();
  note_release(&node.worker_count);
  node.worker_count.store(slot + 1, seq_cst);  // Pairs with `Node::workers` and `Node::groups`.
  return *workers_.back();
}

/// Finds a worker for each plan: one that serves, then one that has not left yet, then a new
/// thread.
std::vector<Scheduler::Assignment> Scheduler::enlist(const std::vector<ThreadPlan>& threads,
                                                     const std::shared_ptr<NativeSync::Word>& go,
                                                     bool may_raise_count) {
  std::vector<Assignment> assignments;
  assignments.reserve(threads.size());
  try {
    for (const Placed<Node>& node : nodes_) {
      std::vector<const ThreadPlan*> wanted;
      for (const ThreadPlan& where : threads) {
        if (where.node == node->id) wanted.push_back(&where);
      }
      // Neighbouring slots form an idle group, which is best kept within one cache.
      std::ranges::sort(wanted, {},
                        [](auto* where) { return std::pair(where->cache_group, where); });
      auto next = wanted.begin();
      auto start = [&](Worker& worker) {
        ThreadSpec spec = spec_;
        spec.where = **next;
        spec.thread_slot = slot_of(*node, worker);
        worker.thread.join();
        worker.thread = Thread(placer_, spec, [this, &worker, &node = *node, go] {
          if (!await_decision(*go)) return;
          this_thread.is_node_bound = nodes_.size() > 1;
          body_(worker, node);
          worker.duty.store(Duty::gone);
        });
        worker.duty.store(Duty::serving);
      };
      // One snapshot, so that no worker is met twice as its duty changes.
      std::vector<std::pair<Duty, Worker*>> known;
      for (Worker* worker : node->workers()) known.emplace_back(worker->duty.load(), worker);
      std::ranges::sort(known, {},
                        [](auto& one) { return std::pair(one.first, one.second->slot()); });
      for (auto [was, worker] : known) {
        if (next == wanted.end()) break;
        if (was == Duty::retiring) worker->duty.compare_exchange_strong(was, Duty::serving);
        if (was == Duty::leaving) continue;  // Its last hook may be waiting for this very call.
        if (was == Duty::hosting_entrants) continue;
        if (!may_raise_count && worker->index() >= index_count()) continue;  // Of a failed resize.
        if (was == Duty::gone) start(*worker);
        assignments.push_back({worker, node.get(), *next++, was});
      }
      while (next != wanted.end()) {
        if (!may_raise_count && next_index_ >= index_count()) {
          throw std::runtime_error("every worker index is still in use");
        }
        Worker& worker = add_worker(*node, next_index_);
        ++next_index_;
        start(worker);
        assignments.push_back({&worker, node.get(), *next++, Duty::gone});
      }
    }
  } catch (...) {
    decide(*go, stand_down);
    for (const Assignment& assignment : assignments) assignment.worker->duty.store(assignment.was);
    wake_all();
    throw;
  }
  return assignments;
}

void Scheduler::commit(const std::vector<Assignment>& assignments) noexcept {
  for (const auto& [worker, node, where, was] : assignments) {
    worker->cache_group.store(where->cache_group, relaxed);
    worker->only_cpu.store(where->cpus.size() == 1 ? where->cpus[0] : -1, relaxed);
    if (was != Duty::gone) worker->thread.move_or_note(placer_, *where);
  }
  for (const Placed<Node>& node : nodes_) {
    node->serving.store(
        static_cast<unsigned>(std::ranges::count(assignments, node.get(), &Assignment::node)));
    for (Worker* worker : node->workers()) {
      if (std::ranges::count(assignments, worker, &Assignment::worker) != 0) continue;
      Duty serving = Duty::serving;
      worker->duty.compare_exchange_strong(serving, Duty::retiring);
    }
  }
  if (!assignments.empty()) size_.store(assignments.size(), relaxed);
  for (const Assignment& one : assignments) one.worker->fork_levels.store(fork_levels(), relaxed);
  wake_all();
}

void Scheduler::resize(const std::vector<ThreadPlan>& threads,
                       std::optional<std::size_t> most_workers) {
  const std::lock_guard locked(resize_lock_);
  if (stopped_) throw UsageError("the pool has shut down: reconfigure it before that");
  const auto go = std::make_shared<NativeSync::Word>(undecided);
  commit(enlist(threads, go, most_workers.has_value()));
  if (first_entrant_index_ == 0) {
    first_entrant_index_ = std::exchange(next_index_, next_index_ + entrant_slots);
  }
  if (most_workers) {
    index_count_.store(std::max({index_count(), next_index_, *most_workers + entrant_slots}),
                       relaxed);
  }
  decide(*go, go_ahead);
}

void Scheduler::stop() noexcept {
  const std::lock_guard one_at_a_time(stop_lock_);
  {
    // Not held while joining: a thread's last hook may ask for a resize.
    const std::lock_guard locked(resize_lock_);
    stopped_ = true;
    commit({});
  }
  for (const Placed<Node>& node : nodes_) {
    for (Worker* worker : node->workers()) worker->thread.join();
  }
  size_.store(0, relaxed);
  while (visitors_.load(acquire) != 0) sched_yield();
  note_acquire(&visitors_);
  // An entrant leaves its slot just after its job has ended.
  for (const EntrantSlot& slot : entrants_) {
    while (slot.is_taken.load(acquire)) sched_yield();  // Pairs with `~Entrant`.
    note_acquire(&slot.is_taken);
  }
}

}  // namespace bulkhead::detail
