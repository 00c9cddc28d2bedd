#pragma once

#include <array>
#include <optional>
#include <vector>

#include "runtime/base/adaptive_spin.hpp"
#include "runtime/jobs/blocked_thread.hpp"
#include "runtime/pools/admission.hpp"
#include "runtime/pools/lingering_threads.hpp"
#include "runtime/pools/permits.hpp"
#include "runtime/scheduler/resumption_waits.hpp"
#include "runtime/services/environment.hpp"
#include "runtime/threads/elastic_threads.hpp"

namespace bulkhead::detail {

/// All the work that waits for a thread of a blocking pool. It deals out thread slots under one
/// lock, and hands work to `ElasticThreads` only when a thread is there for it.
///
/// Invariant: work waits only while no slot is free for it, or the system gives no thread. Whatever
/// changes that calls `deal`, which a thread that lingers on its slot puts off for a few
/// microseconds at most. README.md explains blocked threads and their guests.
class BlockingQueue final : public JobQueue, public ThreadHost {
 public:
  /// The threads call `serve` for what they are given. Up to `most_lingering` of them may linger.
  BlockingQueue(Environment& environment, Admission& admission, Permits& permits,
                ElasticThreads& threads, std::size_t most_lingering)
      : environment_(environment),
        admission_(admission),
        permits_(permits),
        threads_(threads),
        lingering_(most_lingering) {}

  void serve(Runnable& runnable) noexcept;
  /// `on_free_permit` and `admit_parked` must follow.
  void set_limits(ElasticThreads::Limits limits, Growth growth) noexcept;
  std::size_t max_threads() const noexcept;
  bool is_every_slot_taken() const noexcept;
  /// Waits for any thread that is still inside a call.
  void quiesce() const noexcept { const Locked locked(lock_); }

  /// `thread`, of this pool, depends on a job that has started. Its work may be waiting here.
  void note_started_guest(BlockedThread& thread) noexcept;
  /// A blocked thread of another pool depends on a job of this one.
  void note_needed_elsewhere() noexcept;

  /// A pool in which work waits, while every thread sleeps in a wait and can serve none of it.
  struct Standstill {
    bool holds_up(const Job& job) const noexcept;

    std::vector<Ref<Job>> needs;  ///< The jobs of other blocking pools that its threads depend on.
    std::vector<const JobIdentity*> started;  ///< Sorted. Those with started work that waits.
  };
  std::optional<Standstill> standstill();
  /// Runs waiting work of `job` on the stand-in of `thread`, whoever's guest it is. False if there
  /// is none, and the pool is still stuck.
  bool try_stand_in_for(BlockedThread& thread, const Job& job) noexcept;

  // JobQueue
  bool try_admit(Job& job) noexcept override;
  void requeue(Job& job) noexcept override;
  void start(Job& job) noexcept override;
  bool take_back(Job& job) noexcept override;
  Job* take_oldest() noexcept override;
  void for_each(const std::function<void(Job&)>& visit) override;
  bool has_started_jobs() const noexcept override { return has_started_.load(relaxed); }
  bool do_others_wait() const noexcept override {
    return admission_.queued() != 0 || has_started_jobs();
  }
  Pace pace() const noexcept override {
    return {static_cast<std::int64_t>(max_threads()), resumption_waits.latest()};
  }
  void on_free_permit() noexcept override;
  void release_thread_slot() noexcept override;
  void tidy() noexcept override { threads_.review(); }

  // ThreadHost
  void enter(BlockedThread& thread) noexcept override;
  Runnable& serve(BlockedThread& thread) noexcept override;
  void leave(BlockedThread& thread) noexcept override;

  // Executor
  void schedule(std::span<Runnable* const> batch, Affinity affinity) noexcept override;

  ResumptionWaits resumption_waits;

 private:
  enum class NewJobs : bool { no, too };

  using Lingering = LingeringThreads<Runnable>;

  /// What a thread keeps about its lingering.
  struct Lingerer {
    AdaptiveSpin spin;
    bool may_offer = false;
    Lingering::Cell* offer = nullptr;
  };
  static thread_local Lingerer this_lingerer_;

  void run_turn(Runnable& runnable) noexcept;
  bool is_slot_wanted() const noexcept {
    return is_slot_wanted_.load(relaxed) || admission_.parked() != 0;
  }
  Runnable* linger() noexcept;
  bool try_begin_on_lingerer(Job& job) noexcept;
  void free_slot(std::unique_lock<Lock> locked) noexcept;

  // All of these run under the lock.
  void note_whether_slot_is_wanted() noexcept;
  std::size_t slots_before_queueing() const noexcept;
  bool has_queued() const noexcept;
  bool is_stuck() const noexcept;
  template <class Commit>
  bool try_run(Runnable& runnable, std::size_t slots, Commit&& commit) noexcept;
  bool try_run_front(RunnableFifo& fifo, std::size_t slots) noexcept;
  bool try_begin(Job& job, std::size_t slots) noexcept;
  bool try_begin_queued() noexcept;
  void add_started(Runnable& runnable) noexcept;
  void regroup(RunnableFifo& fifo) noexcept;
  void regroup(BlockedThread& thread) noexcept;
  void start_stand_in(BlockedThread& thread) noexcept;
  bool must_run_timed_guest(const BlockedThread& thread) const noexcept;
  void deal_to_guests() noexcept;
  void deal(NewJobs new_jobs) noexcept;
  template <class Visit>
  void for_each_started(Visit&& visit);
  void poke_if_stuck() noexcept;
  Runnable* take_guest(BlockedThread& thread) noexcept;
  void set_asleep(BlockedThread& thread, bool is_asleep) noexcept;

  Environment& environment_;
  Admission& admission_;
  Permits& permits_;
  ElasticThreads& threads_;
  Lingering lingering_;
  std::atomic<bool> is_slot_wanted_{
      false};  // A hint, under the lock, that no thread should linger.

  alignas(cache_line) mutable Lock lock_;
  ElasticThreads::Limits limits_;
  Growth growth_ = Growth::before_queueing;
  std::size_t taken_slots_ = 0;  // Threads that have work, or are on their way to it.
  bool is_out_of_threads_ = false;

  std::array<JobList, priority_count> queued_;
  unsigned turn_ = 0;
  RunnableFifo started_;  // Resumptions, and jobs that need no permit.
  bool started_first_ = false;
  std::atomic<bool> has_started_{false};

  List<BlockedThread, &BlockedThread::link> blocked_;
  std::size_t asleep_ = 0;
  bool may_have_guests_ = false;
  bool is_needed_elsewhere_ = false;
};

/// `commit` is called if the work is to run, before any thread can see it.
template <class Commit>
bool BlockingQueue::try_run(Runnable& runnable, std::size_t slots, Commit&& commit) noexcept {
  if (Lingering::Cell* cell =
          taken_slots_ <= slots ? lingering_.try_reserve(own_shard()) : nullptr) {
    commit();
    Lingering::give(*cell, &runnable);
    return true;
  }
  if (taken_slots_ >= slots) return false;
  is_out_of_threads_ = !threads_.try_post(runnable, commit);
  taken_slots_ += is_out_of_threads_ ? 0 : 1;
  return !is_out_of_threads_;
}

}  // namespace bulkhead::detail
