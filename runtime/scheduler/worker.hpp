#pragma once

#include <sched.h>

#include <array>
#include <cstdint>
#include <vector>

#include "bulkhead/detail/scheduler/work_queues.hpp"
#include "runtime/probes/probes.hpp"
#include "runtime/scheduler/node.hpp"
#include "runtime/scheduler/resumption_waits.hpp"
#include "runtime/scheduler/searcher.hpp"
#include "runtime/scheduler/spin.hpp"
#include "runtime/scheduler/turn_share.hpp"
#include "runtime/threads/thread.hpp"

namespace bulkhead::detail {

class Scheduler;

/// A worker's way to the jobs that wait in its pool.
class Intake {
 public:
  /// Starts a waiting job that was submitted with `affinity`, if one may start.
  virtual Runnable* take(Affinity affinity) noexcept = 0;
  virtual bool has_work(Affinity affinity) const noexcept = 0;
  /// The worker has come back from a runnable that set `this_thread.holds_slot`.
  virtual void release_thread_slot() noexcept = 0;

 protected:
  ~Intake() = default;
};

/// One thread of a compute pool.
///
/// It turns to shared queues only when its own deques are empty, so they hold work of one job, and
/// one flag tells thieves whether that job may leave the node.
class Worker : public WorkQueues, public Searcher<Worker, Fork, Runnable> {
 public:
  /// The scheduler moves a worker from `gone` to `serving`, and between that and `retiring`; the
  /// worker moves itself on to `leaving` and `gone`. Their two CASes on `retiring` settle whether
  /// it stays. The scheduler stores and then wakes; the worker announces its sleep and then reads.
  enum class Duty : unsigned char { serving, retiring, gone, leaving };

  Worker(Scheduler& scheduler, Node& node, unsigned slot);

  /// Returns once the worker has been retired.
  void serve(Intake& intake) noexcept;

  unsigned slot() const noexcept { return slot_; }
  void wake() noexcept { group().wake(member()); }
  bool needs_callers_cpu() const noexcept { return only_cpu.load(relaxed) == sched_getcpu(); }

  // Written by the worker alone.
  struct alignas(cache_line) Counters {
    std::atomic<std::uint64_t> cache_steals{0};
    std::atomic<std::uint64_t> node_steals{0};
    std::atomic<std::uint64_t> remote_steals{0};
    std::atomic<std::uint64_t> sleeps{0};
    ResumptionWaits resumption_waits;
  } counters;

  alignas(cache_line) std::atomic<Duty> duty{Duty::gone};
  // Written by the scheduler, under its lock.
  std::atomic<int> cache_group{-1};
  std::atomic<int> only_cpu{-1};  ///< If it is pinned to one.
  Thread thread;

 private:
  friend struct WorkQueues;
  friend Searcher;

  // worker.cpp: running work.
  void run(Runnable& runnable) noexcept;
  void adopt(const Found& found) noexcept;
  bool give_turn(std::coroutine_handle<> next) noexcept;

  // search.cpp: finding work.
  Found take_shared() noexcept;
  Runnable* take_job_ahead(Node& node, bool strict) noexcept;
  Found take_from(Node& node, bool strict) noexcept;
  Found take_remote(Node& node) noexcept;
  Found steal_on(Node& node, const Fork* under) noexcept;

  // What `Searcher` asks of a worker.
  Node& node() const noexcept { return node_; }
  Node::Group& group() const noexcept { return node_.idle[slot_ / Node::Group::size]; }
  unsigned member() const noexcept { return slot_ % Node::Group::size; }
  bool is_retiring() const noexcept { return duty.load(seq_cst) != Duty::serving; }
  bool has_shared(const Node& node, bool strict) const noexcept;
  Found look_everywhere() noexcept;
  Fork* look_under(const Fork& awaited) noexcept;
  unsigned most_spinners() const noexcept;
  Spin begin_spin(bool spins, bool is_alone) const noexcept;
  static void let_ripen() noexcept;
  void run_fork(Fork& fork) noexcept;
  void count_steal(const Worker& victim) noexcept;
  void count_sleep() noexcept;

  void while_idle(auto&& sleep) noexcept {
    const Tracer::Span span(probes_.tracer, TraceEvent::sleep);
    sleep();
  }

  void while_joining(auto&& sleep) noexcept {
    record_->rest(ThreadSnapshot::joining);
    while_idle(sleep);
    record_->work();
  }

  Scheduler& scheduler_;
  Probes& probes_;
  Node& node_;
  unsigned slot_;

  // Private.
  alignas(cache_line) Intake* intake_ = nullptr;
  ThreadRecord* record_ = nullptr;
  unsigned turn_ = 0;
  // By node and strictness. With one for all, a busy pair of queues could use up every job's turn.
  std::vector<std::array<TurnShare, 2>> shares_;
  TurnShare* timed_share_ = nullptr;  // Set while a job that went ahead has its turn.
};

}  // namespace bulkhead::detail
