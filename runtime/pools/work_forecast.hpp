#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "bulkhead/detail/base/job_identity.hpp"
#include "bulkhead/detail/base/sync.hpp"
#include "runtime/pools/job_queue.hpp"
#include "runtime/pools/timed_job.hpp"

namespace bulkhead::detail {

/// Keeps an overloaded pool from beginning more coroutines than it can finish in time.
///
/// One that suspends and then computes begins at once, so the queue shows no overload: the backlog
/// forms later, among resumptions, which cannot be refused. So this learns how much thread time
/// each class takes after its first turn. Once such a backlog threatens deadlines, each job must
/// *book* that time, and bookings run out as the clock goes on. README.md has the reasons for the
/// rules. Threads may overwrite each other's updates, which only slows the learning.
class WorkForecast {
 public:
  using Nanoseconds = std::chrono::nanoseconds;

  /// Whether the job is worth a booking and a timing of its turns. Light work in a pool that keeps
  /// up is not, and so writes nothing that is shared.
  bool is_worth_booking(const TimedJob& job, const Pace& pace, Nanoseconds now) const noexcept;

  /// Null if the job must be shed. Otherwise gives the sum that the job's turns count towards.
  TurnTime* try_book(const TimedJob& job, const Pace& pace, Nanoseconds now) noexcept;

  /// For a job that `try_book` gave `sum`, and that has ended after `run`.
  void note_end(const TimedJob& job, TurnTime& sum, Nanoseconds run, const Pace& pace,
                Nanoseconds now) noexcept;

 private:
  /// What the jobs of one class take, learnt from the mean of each `window` of them.
  struct alignas(cache_line) Record : TurnTime {
    static constexpr unsigned window = 16;

    std::atomic<std::uint64_t> class_hash{0};
    std::atomic<unsigned> ended{0};
    std::atomic<unsigned> late{0};  ///< In this window, and during a backlog.
    std::atomic<bool> is_known{false};
    std::atomic<Nanoseconds> usual{};
  };

  /// Of the jobs with about one limit. Long jobs take their turns among short ones, and must not
  /// keep those out.
  struct alignas(cache_line) Bookings {
    std::atomic<Nanoseconds> overloaded_until{};
    std::atomic<Nanoseconds> taken_until{};    ///< When the pool will be done with what it took.
    std::atomic<Nanoseconds> offered_until{};  ///< The same, had it taken every job.
  };

  static constexpr unsigned index_bits = 8;
  /// The class's record, or else the one that it should take over.
  std::size_t index_of(const TimedJob& job) const noexcept;

  std::array<Record, 1U << index_bits> records_{};
  std::array<Bookings, 64> bookings_{};  // By `TimedJob::scale`.
};

}  // namespace bulkhead::detail
