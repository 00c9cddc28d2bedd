#pragma once

#include <algorithm>
#include <functional>

#include "bulkhead/config.hpp"
#include "runtime/pools/bounded_count.hpp"
#include "runtime/pools/job_queue.hpp"

namespace bulkhead::detail {

class Ticket;

/// A pool's `capacity`, and the jobs that wait outside it: parked ones for room, in order, and
/// delayed ones for their time. A plain job that finds room takes no lock.
///
/// Invariant: no job stays parked while there is room. Whoever parks one counts it and then tries
/// the queue; whoever makes room does so and then reads that count. All four are sequentially
/// consistent. The lock comes after a stop tree's and before the queue's.
class Admission {
 public:
  /// What a job may do when there is no room.
  enum class Patience : unsigned char {
    none,
    up_to_ceiling,  ///< Wait, unless too many do: nothing else bounds these jobs.
    unbounded,      ///< Wait. Its submitter waits too, or it carries on work that is already in.
  };

  enum class Outcome : unsigned char {
    admitted,  ///< Queued, started or delayed.
    parked,
    claimed,  ///< It needs no permit, and the caller must start it.
    full,
    past_ceiling,
  };

  /// Call it before anything else.
  void attach(JobQueue& queue) noexcept { queue_ = &queue; }
  JobQueue& queue() const noexcept { return *queue_; }

  // For a submitter. A job may have ended by the time that it is said to be in.
  /// The way without a lock, for a job that is due and that no other thread can reach.
  bool try_admit(Job& job) noexcept {
    return parked_count_.load(relaxed) == 0 && queue_->try_admit(job);
  }
  /// Unless its `patience` is `none`, the job must have extras.
  Outcome admit(Job& job, Patience patience) noexcept;
  /// Puts the job in place of the oldest in the queue, and returns that one, claimed. Null if the
  /// queue is empty.
  Job* replace_oldest(Job& job) noexcept;
  /// Claims a job that was not let in.
  void claim_unadmitted(Job& job) noexcept;

  /// The job's delay is over. True if it needs no permit, and the caller must start it.
  bool end_delay(Job& job) noexcept;

  /// Claims a job from wherever it waits. False if it does not. The caller holds a count of it.
  bool take(Job& job) noexcept;
  /// Claims the parked and delayed jobs that are `chosen`.
  JobList take_if(const std::function<bool(const Job&)>& chosen) noexcept;

  enum class Inheritance : unsigned char { too_late, deferred, claimed };
  /// `Permits::inherit`, for any job. One that waits for room or a permit is `claimed`, and the
  /// caller must start it. One that is not due keeps the permit until it is.
  Inheritance inherit(Job& job, Job* waiter) noexcept;

  /// Leaves the job parked, if it is, without a submitter that waits for it.
  void let_submitter_go(Ticket& ticket) noexcept;
  /// Null if the ticket's job is no longer parked.
  Ref<Job> parked_job(const Ticket& ticket) const noexcept;

  /// How many permits are held by jobs that wait for room. If that is all of them, none will come.
  std::size_t stalled_permits() const noexcept;

  /// Visits the delayed jobs and then the parked ones, under the lock.
  void for_each(const std::function<void(Job&)>& visit) const;

  // For the queue.
  bool try_take_room() noexcept {
    if (!room_.try_enter()) return false;
    room_.note_peak();
    return true;
  }
  /// `admit_parked` must follow.
  void give_room_back() noexcept { static_cast<void>(room_.leave()); }
  /// Call it after making room, with no lock held.
  void admit_parked() noexcept {
    if (parked_count_.load(seq_cst) != 0) [[unlikely]] {
      Section(*this).admit_parked();
    }
  }

  /// Queued jobs stay, even if they are now too many. `admit_parked` must follow.
  void set_capacity(std::size_t capacity) noexcept { room_.set_limit(capacity); }
  /// Bounds the parked jobs, and apart from them the delayed ones.
  void set_ceiling(std::size_t ceiling) noexcept {
    const Locked locked(lock_);
    ceiling_ = ceiling;
  }
  std::int64_t capacity() const noexcept { return room_.limit(); }
  std::int64_t queued() const noexcept { return room_.inside(); }
  /// The most that were queued, or queued and delayed as a delayed one came in.
  std::int64_t most_queued() const noexcept {
    return std::max(room_.peak(), most_with_delayed_.load(relaxed));
  }
  std::size_t parked() const noexcept { return parked_count_.load(relaxed); }
  std::size_t delayed() const noexcept { return delayed_count_.load(relaxed); }
  /// How often a job has found no room.
  std::uint64_t overflows() const noexcept { return overflows_.load(relaxed); }

 private:
  /// Holds the lock, and afterwards tells the submitters of the jobs that were let in meanwhile.
  class Section {
   public:
    explicit Section(Admission& admission) noexcept : self_(admission) { self_.lock_.lock(); }
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;
    ~Section();

    void admit_parked() noexcept;
    /// Tells the submitter, if there is one, that its job is in.
    void punch(Ref<Completion> ticket) noexcept;

   private:
    Admission& self_;
    RunnableFifo tickets_;
  };

  Outcome delay(Job& job, Patience patience) noexcept;
  void park(Job& job) noexcept;
  void unlist(Job& job) noexcept;
  void claim(Job& job) noexcept;
  void set_parked(const Ref<Completion>& if_any, bool is_parked) noexcept;

  JobQueue* queue_ = nullptr;
  std::atomic<std::size_t> parked_count_{0};
  BoundedCount room_;

  alignas(cache_line) mutable Lock lock_;
  JobList parked_;
  JobList delayed_;
  std::size_t ceiling_ = max_waiting_jobs;
  std::size_t stalled_permits_ = 0;
  std::atomic<std::size_t> delayed_count_{0};
  std::atomic<std::int64_t> most_with_delayed_{0};
  std::atomic<std::uint64_t> overflows_{0};
};

}  // namespace bulkhead::detail
