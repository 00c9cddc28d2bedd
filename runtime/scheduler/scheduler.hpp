#pragma once

#include <functional>
#include <memory>
#include <mutex>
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
  /// `body` is the life of a worker's thread, and calls `Worker::serve`. Threads of `owner` are
  /// known to end before the scheduler does.
  Scheduler(const Machine& machine, Placer& placer, Probes& probes, const Services* owner,
            ThreadSpec spec, std::function<void(Worker&, Node&)> body);
  ~Scheduler() { stop(); }

  /// Gives the pool these workers. If a thread cannot start, throws and changes nothing.
  void resize(const std::vector<ThreadPlan>& threads);
  /// Retires every worker and waits for it.
  void stop() noexcept;

  void schedule(std::span<Runnable* const> batch, Affinity affinity) noexcept override;

  /// Call after publishing work on `node`, and a fence. False if all who may run it are busy.
  bool announce(Node& node, bool strict) noexcept;
  void wake_all() noexcept;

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
  void add_to(Stats& stats) const noexcept;
  std::vector<WorkerMetrics> worker_metrics() const;
  /// Of all that came through `schedule`, on every worker that ever served.
  Histogram resumption_wait() const noexcept;
  Probes& probes() const noexcept { return probes_; }
  const Timers& clock() const noexcept { return clock_; }

  Duration idle_spin() const noexcept { return idle_spin_.load(relaxed); }
  void set_idle_spin(Duration length) noexcept { idle_spin_.store(length, relaxed); }

  /// Workers skip the strict queues until the first strict job. Call before queueing one.
  void expect_strict_work() noexcept {
    if (!has_strict_work()) has_strict_work_.store(true, relaxed);
  }
  bool has_strict_work() const noexcept { return has_strict_work_.load(relaxed); }

 private:
  struct Assignment;

  Worker& add_worker(Node& node);
  std::vector<Assignment> enlist(const std::vector<ThreadPlan>& threads,
                                 const std::shared_ptr<NativeSync::Word>& go);
  void commit(const std::vector<Assignment>& assignments) noexcept;

  static int slot_of(const Node& node, const Worker& worker) noexcept {
    return static_cast<int>(node.index * Node::max_workers + worker.slot());
  }

  Placer& placer_;
  Probes& probes_;
  const Services* owner_;
  const Timers& clock_;
  ThreadSpec spec_;
  std::function<void(Worker&, Node&)> body_;
  std::vector<Placed<Node>> nodes_;
  std::atomic<std::size_t> size_{0};
  std::atomic<Duration> idle_spin_{};
  std::atomic<bool> has_strict_work_{false};

  alignas(cache_line) std::atomic<unsigned> visitors_{0};  // Foreign threads inside `schedule`.
  std::mutex stop_lock_;
  std::mutex resize_lock_;
  std::vector<Placed<Worker>> workers_;
  bool stopped_ = false;
};

}  // namespace bulkhead::detail
