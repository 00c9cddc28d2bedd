#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

#include "bulkhead/detail/base/sync.hpp"
#include "bulkhead/duration.hpp"

namespace bulkhead::detail {

/// Keeps an overloaded pool from spending its threads on jobs that will be late.
///
/// In a queue that never empties, each job starts just before its deadline and none ends in time.
/// So for every `strikes_per_step` jobs that end late after a long wait, the share of its time
/// limit that a job may spend waiting is halved. The count starts again when the queue runs empty,
/// or when a whole time limit passes with nothing late or shed. A lost update only delays a step.
class LoadShedder {
 public:
  /// The times of a job that has a deadline.
  struct Case {
    std::chrono::nanoseconds wait;
    std::chrono::nanoseconds limit;
    TimePoint now;
  };

  bool should_shed(const Case& job, bool others_wait) noexcept {
    const unsigned strikes = strikes_.load(relaxed);
    if (strikes == 0) return false;
    if (!others_wait || job.now > lapses_at_.load(relaxed)) {
      strikes_.store(0, relaxed);
      return false;
    }
    const unsigned halvings = strikes / strikes_per_step;
    if (halvings == 0 || !waited_over(job, halvings)) return false;
    renew(job);
    return true;
  }

  void note_late(const Case& job) noexcept {
    const unsigned strikes = strikes_.load(relaxed);
    if (!waited_over(job, strikes / strikes_per_step + 1)) return;
    renew(job);
    strikes_.store(std::min(strikes + 1, most_halvings * strikes_per_step), relaxed);
  }

 private:
  static constexpr unsigned strikes_per_step = 8;
  static constexpr unsigned most_halvings = 6;

  static bool waited_over(const Case& job, unsigned halvings) noexcept {
    return job.wait > job.limit / (1 << halvings);
  }

  void renew(const Case& job) noexcept {
    lapses_at_.store(Duration(job.limit).after(job.now), relaxed);
  }

  alignas(cache_line) std::atomic<unsigned> strikes_{0};
  std::atomic<TimePoint> lapses_at_{};
};

}  // namespace bulkhead::detail
