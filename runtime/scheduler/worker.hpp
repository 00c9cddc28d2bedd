#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "bulkhead/detail/scheduler/work_queues.hpp"
#include "runtime/probes/probes.hpp"
#include "runtime/scheduler/node.hpp"
#include "runtime/scheduler/resumption_waits.hpp"
#include "runtime/scheduler/steal_ancestry.hpp"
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
  /// The worker has come back from a runnable that set `this_thread.seated`.
  virtual void vacate() noexcept = 0;

 protected:
  ~Intake() = default;
};

/// One thread of a compute pool.
///
/// It turns to shared queues only when its own deques are empty, so they hold work of one job, and
/// one flag tells thieves whether that job may leave the node.
class Worker : public WorkQueues {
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
  using Ancestors = StealAncestry<Fork>::Copy;

  /// Work that was found: a runnable, a stolen fork, or neither.
  struct Found {
    explicit operator bool() const noexcept { return runnable != nullptr || fork != nullptr; }

    Runnable* runnable = nullptr;
    Fork* fork = nullptr;
    bool strict = false;
  };

  // worker.cpp: running work.
  void run(Runnable& runnable) noexcept;
  void run_stolen(Fork& fork) noexcept;
  void adopt(const Found& found) noexcept;
  bool give_turn(std::coroutine_handle<> next) noexcept;
  bool is_retiring() const noexcept { return duty.load(seq_cst) != Duty::serving; }
  void await_stolen(Fork& fork) noexcept;
  void answer_demand() noexcept;

  // search.cpp: finding work.
  Found take_shared() noexcept;
  Runnable* take_job_ahead(Node& node, bool strict) noexcept;
  Found take_from(Node& node, bool strict) noexcept;
  Found take_remote(Node& node) noexcept;
  Found steal_from(Worker& victim, const Fork* under) noexcept;
  void count_steal(const Worker& victim) noexcept;
  Found steal_on(Node& node, const Fork* under) noexcept;
  Found look_everywhere() noexcept;
  Found search() noexcept;
  Fork* search_under(Fork& awaited) noexcept;
  bool last_look(const Fork* under) noexcept;
  bool has_shared(const Node& node, bool strict) const noexcept;
  bool may_take_shared() const noexcept;
  bool may_steal_from(const Worker& victim) const noexcept;
  void pass_search_on() noexcept;

  Node::Group& group() const noexcept { return node_.idle[slot_ / Node::Group::size]; }
  unsigned member() const noexcept { return slot_ % Node::Group::size; }

  Scheduler& scheduler_;
  Probes& probes_;
  Node& node_;
  unsigned slot_;

  // Read by thieves.
  alignas(cache_line) std::atomic<bool> confined_{false};
  StealAncestry<Fork> ancestry_;

  // Private.
  alignas(cache_line) Intake* intake_ = nullptr;
  ThreadRecord* record_ = nullptr;
  unsigned turn_ = 0;
  // By node and strictness. With one for all, a busy pair of queues could use up every job's turn.
  std::vector<std::array<TurnShare, 2>> shares_;
  TurnShare* timed_share_ = nullptr;  // Set while a job that went ahead has its turn.
  Ancestors stolen_under_{};          // The ancestry that goes with the fork just stolen.
};

}  // namespace bulkhead::detail
