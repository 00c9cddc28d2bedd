#pragma once

#include <sched.h>

#include <array>
#include <cstdint>
#include <vector>

#include "bulkhead/detail/scheduler/work_queues.hpp"
#include "runtime/base/wait_forecast.hpp"
#include "runtime/probes/fork_timer.hpp"
#include "runtime/probes/probes.hpp"
#include "runtime/scheduler/fork_notice.hpp"
#include "runtime/scheduler/node.hpp"
#include "runtime/scheduler/patrol_pace.hpp"
#include "runtime/scheduler/resumption_waits.hpp"
#include "runtime/scheduler/searcher.hpp"
#include "runtime/scheduler/spin.hpp"
#include "runtime/scheduler/steal_time.hpp"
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

/// One thread of a compute pool, or the place of an *entrant*: another thread that forks into it.
///
/// It turns to its run queues and the inlets only when its deques are empty, so those hold work of
/// one job, and one flag tells thieves whether that job may leave the node.
class Worker : public WorkQueues,
               public Searcher<Worker, Fork, ForkLatch<>, Runnable, NativeSync, ancestry_depth> {
 public:
  /// The scheduler moves a worker from `gone` to `serving`, and between that and `retiring`; the
  /// worker moves itself on to `leaving` and `gone`. Their two CASes on `retiring` settle whether
  /// it stays. The scheduler stores and then wakes; the worker announces its sleep and then reads.
  enum class Duty : unsigned char { serving, retiring, gone, leaving, hosting_entrants };

  Worker(Scheduler& scheduler, Node& node, unsigned slot, std::size_t index);

  /// The calling thread's, or null.
  static inline constinit thread_local Worker* own = nullptr;

  /// Returns once the worker has been retired.
  void serve(Intake& intake) noexcept;

  /// Makes the calling thread this entrant, and ends that. It forks and joins, and takes no other
  /// work.
  void admit_entrant() noexcept;
  void dismiss_entrant() noexcept { demand.arm(); }

  Scheduler& scheduler() const noexcept { return scheduler_; }
  /// Among those of its node.
  unsigned slot() const noexcept { return slot_; }
  /// Among those of its pool.
  std::size_t index() const noexcept { return index_; }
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
    // In `rough_ticks`. An observer tells a split's last part from serial code by their order.
    std::atomic<std::uint64_t> stole_at{0};
    std::atomic<std::uint64_t> joined_at{0};
    ResumptionWaits resumption_waits;
    ForkTimer fork_timer;  // An observer writes its request here.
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
  bool does_other_work_wait() const noexcept;
  bool is_under_stolen_fork() const noexcept {
    return ancestry_.any_of([](const auto*) { return true; });
  }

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
  Found steal_on(Node& node, const ForkLatch<>* under, std::size_t groups) noexcept;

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
  Fork* look_under(const ForkLatch<>& awaited) noexcept;
  unsigned most_spinners() const noexcept;
  Spin begin_spin(bool spins, bool is_alone) const noexcept;
  static bool may_look_at_forks(Worker& victim) noexcept {
    return victim.notice_.allows_look(victim.forks);
  }
  void let_ripen(const Worker& victim) noexcept;
  bool run_fork(Fork& fork) noexcept;
  void count_steal(const Worker& victim) noexcept;
  void count_sleep() noexcept;

  /// A heavy fence interrupts every running thread, so one is enough, and it is worth a short wait.
  static void await_answer(bool is_first, auto&& is_answered) noexcept {
    const std::uint64_t patience = is_first ? 4'000 : 40'000;
    const std::uint64_t start = rough_ticks();
    while (!is_answered() && rough_ticks() - start < patience) cpu_relax();
  }

  void while_idle(auto&& sleep) noexcept {
    timers_.hand_over();
    const Tracer::Sleeping traced(probes_.tracer);
    const TimePoint start = TimePoint::clock::now();
    sleep();
    slept_ += TimePoint::clock::now() - start;
  }

  void while_joining(auto&& sleep) noexcept {
    if (record_ != nullptr) record_->rest(ThreadSnapshot::joining);
    while_idle(sleep);
    if (record_ != nullptr) record_->work();
  }

  Scheduler& scheduler_;
  Probes& probes_;
  Timers& timers_;
  Node& node_;
  unsigned slot_;
  std::size_t index_;
  Inlet home_;
  ForkNotice notice_;

  // Private.
  alignas(cache_line) Intake* intake_ = nullptr;
  ThreadRecord* record_ = nullptr;  // Null for an entrant, unless it is another pool's worker.
  unsigned turn_ = 0;
  bool has_run_fork_ = false;     // In its last turn.
  bool is_fork_a_turn_ = false;   // The one that it is about to run. Otherwise it is joining.
  unsigned looks_ = 0;            // In this search.
  bool was_inlets_turn_ = false;  // To give a resumption, ahead of the run queue.
  bool was_away_ = false;         // The last patrol took from another inlet, so this one does not.
  PatrolPace patrol_pace_;
  WaitForecast wait_forecast_;
  std::chrono::nanoseconds slept_{};  // In this search.
  unsigned patrols_ = 0;
  unsigned remote_looks_ = 0;
  unsigned remote_turn_ = 0;  // The `turn_` of the last of those.
  Watch patrolled_;
  Watch ripening_;
  std::uint64_t claimed_at_ = 0;  // Of its last steal, in `rough_ticks`.
  StealTime::Average steal_time_;
  unsigned near_looks_ = 0;
  std::uint64_t pause_ = 0;  // Until its next look at others' run queues.
  // By node and strictness. With one for all, a busy pair of queues could use up every job's turn.
  std::vector<std::array<TurnShare, 2>> shares_;
  TurnShare& home_share_ = shares_[node_.index][0];
  ResumptionQueue& home_resumptions_ = node_.resumptions[home_.index];
  TurnShare* timed_share_ = nullptr;  // Set while a job that went ahead has its turn.
};

}  // namespace bulkhead::detail
