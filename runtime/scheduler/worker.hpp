#pragma once

#include <sched.h>

#include <array>
#include <cstdint>
#include <vector>

#include "bulkhead/detail/scheduler/work_queues.hpp"
#include "runtime/probes/probes.hpp"
#include "runtime/scheduler/node.hpp"
#include "runtime/scheduler/patrol_pace.hpp"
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
  /// Starts a job that waits at `inlet`, if one may start. At the worker's home, these two include
  /// the jobs in its own run queues.
  virtual Runnable* take(Inlet inlet) noexcept = 0;
  virtual bool has_work(Inlet inlet) const noexcept = 0;
  /// False while no queued job could start.
  virtual bool may_start_queued() const noexcept = 0;
  /// The worker has found nothing to do.
  virtual void note_idle() noexcept = 0;
  /// The worker has come back from a runnable that set `this_thread.holds_slot`.
  virtual void release_thread_slot() noexcept = 0;

 protected:
  ~Intake() = default;
};

/// One thread of a compute pool.
///
/// It turns to its run queues and the inlets only when its deques are empty, so those hold work of
/// one job, and one flag tells thieves whether that job may leave the node.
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
  /// The inlet that it looks at in every turn.
  Inlet home() const noexcept { return home_; }
  void wake() noexcept { group().wake(member()); }
  bool needs_callers_cpu() const noexcept { return only_cpu.load(relaxed) == sched_getcpu(); }

  RunQueues<Runnable> run_queues;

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
  Found take_next() noexcept;
  Found take_near() noexcept;
  Found take_on_patrol() noexcept;
  Runnable* take_at_home() noexcept;
  template <bool IsHome>
  Runnable* take_from(Inlet inlet, ResumptionQueue& injected, TurnShare& share) noexcept;
  Runnable* take_job_ahead(Inlet inlet, TurnShare& share) noexcept;
  Found take_from(Inlet inlet) noexcept;
  Found take_on(Node& node) noexcept;
  Found steal_on(Node& node, const Fork* under, std::size_t groups) noexcept;

  // balance.cpp: taking over what waits in other workers' run queues.
  std::uint64_t patrol() noexcept;
  Worker* next_patrolled() noexcept;
  bool steal_kept() noexcept;
  bool is_watcher_of(const Worker& victim) const noexcept;
  void choose_victim(std::span<Worker* const> workers, const Worker* watched,
                     std::uint64_t now) noexcept;

  /// Another worker's run queues, as this one saw them a while ago.
  struct Watch {
    Worker* victim = nullptr;
    RunQueues<Runnable>::Look look{};
    std::uint64_t steals = 0;
    std::uint64_t since = 0;  ///< In `rough_ticks`.
  };
  Watch watch(Worker& victim, std::uint64_t now) const noexcept {
    return {&victim, look_at(victim), victim.run_queues.steals(), now};
  }

  // What `Searcher` asks of a worker.
  Node& node() const noexcept { return node_; }
  unsigned group_index() const noexcept { return slot_ / Node::Group::size; }
  Node::Group& group() const noexcept { return node_.idle[group_index()]; }
  unsigned member() const noexcept { return slot_ % Node::Group::size; }
  bool is_retiring() const noexcept { return duty.load(seq_cst) != Duty::serving; }
  bool has_shared(const Node& node, bool strict) const noexcept;
  WorkKind last_takeable_kind() const noexcept {
    return intake_->may_start_queued() ? WorkKind::queued_job : WorkKind::started_job;
  }
  RunQueues<Runnable>::Look look_at(const Worker& other) const noexcept {
    const auto all = other.run_queues.look_up_to(WorkKind::queued_job);
    return all.length == 0 ? all : other.run_queues.look_up_to(last_takeable_kind());
  }
  bool is_about_to_steal() const noexcept { return ripening_.victim != nullptr; }
  Found look_everywhere() noexcept;
  Fork* look_under(const Fork& awaited) noexcept;
  unsigned most_spinners() const noexcept;
  Spin begin_spin(bool spins, bool is_alone) const noexcept;
  static void let_ripen() noexcept;
  void run_fork(Fork& fork) noexcept;
  void count_steal(const Worker& victim) noexcept;
  void count_sleep() noexcept;

  void while_idle(auto&& sleep) noexcept {
    timers_.hand_over();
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
  Timers& timers_;
  Node& node_;
  unsigned slot_;
  Inlet home_;

  // Private.
  alignas(cache_line) Intake* intake_ = nullptr;
  ThreadRecord* record_ = nullptr;
  unsigned turn_ = 0;
  unsigned looks_ = 0;            // In this search.
  bool was_inlets_turn_ = false;  // To give a resumption, ahead of the run queue.
  bool was_away_ = false;         // The last patrol took from another inlet, so this one does not.
  PatrolPace patrol_pace_;
  unsigned patrols_ = 0;
  unsigned remote_looks_ = 0;
  unsigned remote_turn_ = 0;  // The `turn_` of the last of those.
  Watch patrolled_;
  Watch ripening_;
  unsigned near_looks_ = 0;
  std::uint64_t pause_ = 0;  // Until its next look at others' run queues.
  // By node and strictness. With one for all, a busy pair of queues could use up every job's turn.
  std::vector<std::array<TurnShare, 2>> shares_;
  TurnShare& home_share_ = shares_[node_.index][0];
  ResumptionQueue& home_resumptions_ = node_.resumptions[home_.index];
  TurnShare* timed_share_ = nullptr;  // Set while a job that went ahead has its turn.
};

}  // namespace bulkhead::detail
