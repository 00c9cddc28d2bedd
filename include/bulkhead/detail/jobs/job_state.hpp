#pragma once

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Where a job is. runtime/jobs/README.md has the table of transitions.
enum class Phase : unsigned char {
  created,    ///< Being submitted, or waiting for the future or the batch that will submit it.
  delayed,    ///< Waiting for its time.
  parked,     ///< Waiting for room in a full pool.
  queued,     ///< Waiting for a permit and a thread.
  claimed,    ///< Out of every queue, and about to begin or to be discarded.
  running,    ///< Begun, whether or not it is on a thread now.
  unwinding,  ///< Discarded, and its operation is giving back what it holds.
  ended,
};

/// When the waiter of a job that is stopped goes on.
enum class Release : unsigned char {
  undecided,  ///< A callable may yet give an operation.
  at_stop,
  at_end,  ///< The work is an operation: see `Access::is_operation`.
};

/// A job's phase, and every way in which it changes.
///
/// Invariant: a job has one owner, who alone moves it on. That is its submitter, then the holder of
/// the lock on the list that it waits in, and then whoever claims it. A lock-free queue has no
/// holder, so there the one `try_claim` that succeeds names the owner.
///
/// No stop is missed: a stopper marks the job's scope and then reads the phase, and a submitter
/// writes a waiting phase and then reads the mark. All four are sequentially consistent.
template <class Sync = NativeSync>
class JobState {
 public:
  Phase phase() const noexcept { return phase_.load(seq_cst); }
  bool is(Phase phase) const noexcept { return this->phase() == phase; }

  void delay() noexcept {
    BULKHEAD_ASSERT(is(Phase::created));
    phase_.store(Phase::delayed, seq_cst);
  }

  void park() noexcept {
    BULKHEAD_ASSERT(phase() < Phase::parked);
    phase_.store(Phase::parked, seq_cst);
  }

  void enqueue() noexcept {
    BULKHEAD_ASSERT(phase() < Phase::queued);
    note_release(this);
    phase_.store(Phase::queued, seq_cst);  // Also releases the job to `try_claim`.
  }

  /// `enqueue` for a job that nothing can stop until its submitter has returned.
  void enqueue_unshared() noexcept {
    BULKHEAD_ASSERT(is(Phase::created));
    note_release(this);
    phase_.store(Phase::queued, release);  // Pairs with `try_claim`.
  }

  /// For the job's owner.
  void claim() noexcept {
    BULKHEAD_ASSERT(phase() < Phase::claimed);
    phase_.store(Phase::claimed, seq_cst);
  }

  /// For anybody. True if the job was queued, and is now the caller's.
  bool try_claim() noexcept {
    Phase queued = Phase::queued;
    Sync::weak_point();
    if (!phase_.compare_exchange_strong(queued, Phase::claimed, seq_cst, seq_cst)) return false;
    note_acquire(this);
    return true;
  }

  // The stores of these three pair with the load in `phase`.
  void begin() noexcept {
    BULKHEAD_ASSERT(is(Phase::claimed));
    phase_.store(Phase::running, release);
  }

  void unwind() noexcept {
    BULKHEAD_ASSERT(is(Phase::claimed));
    phase_.store(Phase::unwinding, release);
  }

  void end() noexcept {
    BULKHEAD_ASSERT(phase() >= Phase::claimed && !is(Phase::ended));
    phase_.store(Phase::ended, release);
  }

  /// Decides when the waiter goes on, unless that is decided, and gives the decision. So no
  /// operation begins after its waiter has been let go, and no waiter is let go while its operation
  /// may still take or write anything. It orders no memory.
  Release settle(Release wanted) noexcept {
    Release seen = Release::undecided;
    return release_.compare_exchange_strong(seen, wanted, relaxed, relaxed) ? wanted : seen;
  }

  bool is_operation() const noexcept { return release_.load(relaxed) == Release::at_end; }

 private:
  typename Sync::template Atomic<Phase> phase_{Phase::created};
  typename Sync::template Atomic<Release> release_{Release::undecided};
};

}  // namespace bulkhead::detail
