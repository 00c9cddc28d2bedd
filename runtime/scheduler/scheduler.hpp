#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/machine.hpp"
#include "bulkhead/metrics.hpp"
#include "runtime/probes/probes.hpp"
#include "runtime/scheduler/node.hpp"
#include "runtime/scheduler/worker.hpp"
#include "runtime/threads/placed.hpp"
#include "runtime/threads/thread.hpp"

namespace bulkhead::detail {

/// The workers of one compute pool, by node: starts and retires them, and wakes them for work.
class Scheduler final : public Executor {
 public:
  /// How many threads can be entrants at once.
  static constexpr unsigned entrant_slots = 4;

  /// While it lives and is true, the calling thread is an entrant: it forks as a worker does, and
  /// workers steal from it. False if all the slots are taken. Throws bad_alloc.
  class Entrant {
   public:
    Entrant(Scheduler& scheduler, Node& node);
    Entrant(const Entrant&) = delete;
    Entrant& operator=(const Entrant&) = delete;
    ~Entrant();

    explicit operator bool() const noexcept { return taken_ != nullptr; }

   private:
    std::atomic<bool>* taken_ = nullptr;
    ThreadState outer_state_ = this_thread;
    Worker* outer_worker_ = Worker::own;
  };

  /// `body` is the life of a worker's thread, and calls `Worker::serve`. Threads of `owner` are
  /// known to end before the scheduler does.
  Scheduler(const Machine& machine, Placer& placer, Probes& probes, Services* owner,
            ThreadSpec spec, std::function<void(Worker&, Node&)> body);
  ~Scheduler() { stop(); }

  /// Gives the pool these workers. If a thread cannot start, throws and changes nothing.
  /// `index_count` then has room for them, and for `most_workers`. Without that it must not rise,
  /// since programs size arrays by it: this throws instead.
  void resize(const std::vector<ThreadPlan>& threads, std::optional<std::size_t> most_workers);
  /// Retires every worker and waits for it.
  void stop() noexcept;

  void schedule(std::span<Runnable* const> batch, Affinity affinity) noexcept override;
  void schedule_one(Runnable& runnable, Affinity affinity) noexcept override;
  bool lend_cpu(std::span<Runnable* const> batch, Affinity affinity) noexcept override;

  /// The calling thread's worker, if it is one of these.
  Worker* own_worker() const noexcept {
    return this_thread.target.executor == this ? static_cast<Worker*>(this_thread.queues) : nullptr;
  }
  /// The same, if work with `affinity` may also wait in that worker's run queues.
  Worker* keeper_of(Affinity affinity) const noexcept {
    return !affinity.strict && affinity == this_thread.target.affinity ? own_worker() : nullptr;
  }
  /// Where the calling thread puts other work. It keeps to one inlet, so its work stays in order.
  Inlet inlet_for(Affinity affinity) const noexcept;

  /// Call after publishing work at `inlet`, and a fence.
  void announce(Inlet inlet) noexcept;
  void wake_all() noexcept;
  /// Sends the next push of each worker and entrant through `WorkQueues::answer_demand`.
  void raise_demands() const noexcept;

  Node& node(std::size_t index) const noexcept {
    BULKHEAD_ASSERT(index < nodes_.size());
    return *nodes_[index];
  }
  std::size_t node_count() const noexcept { return nodes_.size(); }
  /// Null if the machine has no such node.
  Node* find_node(int id) const noexcept;
  /// The node with workers that is nearest to `node`, or to the calling thread.
  Node& nearest_serving(Node& node) const noexcept;
  Node& callers_node() const noexcept;

  std::size_t size() const noexcept { return size_.load(relaxed); }
  /// See `WorkQueues::fork_levels`.
  unsigned fork_levels() const noexcept {
    return static_cast<unsigned>(std::bit_width(std::max<std::size_t>(size(), 2) - 1));
  }
  /// One more than the highest `Worker::index` that there is, or that an entrant may get.
  std::size_t index_count() const noexcept { return index_count_.load(relaxed); }
  void add_to(Stats& stats) const noexcept;
  std::vector<WorkerMetrics> worker_metrics() const;
  /// Of all that came through `schedule`, on every worker that ever served.
  Histogram resumption_wait() const noexcept;
  StealTime& steal_time() noexcept { return steal_time_; }
  Probes& probes() const noexcept { return probes_; }
  Timers& clock() const noexcept { return clock_; }

  Duration idle_spin() const noexcept { return idle_spin_.load(relaxed); }
  void set_idle_spin(Duration length) noexcept { idle_spin_.store(length, relaxed); }

  /// Workers skip the strict queues until the first strict job. Call before queueing one.
  void expect_strict_work() noexcept {
    if (!has_strict_work()) has_strict_work_.store(true, relaxed);
  }
  bool has_strict_work() const noexcept { return has_strict_work_.load(relaxed); }

 private:
  struct Assignment;

  struct alignas(cache_line) EntrantSlot {
    std::atomic<bool> is_taken{false};
    std::vector<Worker*> by_node;  // Made on first use, by whoever has taken the slot.
  };

  void note_hand_over(Runnable& runnable) const noexcept;
  void inject(std::span<Runnable* const> batch, Affinity affinity) noexcept;
  Worker& add_worker(Node& node, std::size_t index);
  Worker& entrant_of(EntrantSlot& slot, Node& node);
  std::vector<Assignment> enlist(const std::vector<ThreadPlan>& threads,
                                 const std::shared_ptr<NativeSync::Word>& go, bool may_raise_count);
  void commit(const std::vector<Assignment>& assignments) noexcept;

  static int slot_of(const Node& node, const Worker& worker) noexcept {
    return static_cast<int>(node.index * Node::max_workers + worker.slot());
  }

  Placer& placer_;
  Probes& probes_;
  Services* owner_;
  Timers& clock_;
  ThreadSpec spec_;
  std::function<void(Worker&, Node&)> body_;
  std::vector<Placed<Node>> nodes_;
  std::atomic<std::size_t> size_{0};
  std::atomic<std::size_t> index_count_{0};
  std::size_t first_entrant_index_ = 0;
  std::size_t next_index_ = 0;
  std::atomic<Duration> idle_spin_{};
  std::atomic<bool> has_strict_work_{false};

  StealTime steal_time_;
  alignas(cache_line) std::atomic<unsigned> visitors_{0};  // Foreign threads inside `inject`.
  std::mutex stop_lock_;
  std::mutex resize_lock_;
  std::vector<Placed<Worker>> workers_;
  bool stopped_ = false;
  std::array<EntrantSlot, entrant_slots> entrants_;
};

}  // namespace bulkhead::detail
