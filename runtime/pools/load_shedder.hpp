#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "bulkhead/detail/base/sync.hpp"
#include "runtime/pools/timed_job.hpp"

namespace bulkhead::detail {

/// Keeps an overloaded pool from spending its threads on jobs that will be late.
///
/// In a queue that never empties, each job starts just before its deadline and none ends in time.
/// So this learns what each class of job takes, and turns away one that has less than that left
/// while others wait. Threads may overwrite each other's updates, which only slows the learning.
class LoadShedder {
 public:
  using Nanoseconds = std::chrono::nanoseconds;

  bool should_shed(const TimedJob& job, bool others_wait) noexcept {
    const bool is_overloaded = is_overloaded_.load(relaxed);
    if (!others_wait) {
      if (is_overloaded) is_overloaded_.store(false, relaxed);
      return false;
    }
    const Nanoseconds usual = usual_run(key_of(job));
    // Under lasting overload every job would otherwise end at the edge of its deadline, and its
    // answer would arrive after it: each hop on the way to the client waits behind such a run.
    const Nanoseconds headroom =
        is_overloaded ? std::min({5 * usual, job.limit() / 4, most_headroom}) : Nanoseconds();
    if (job.left >= std::min(usual + headroom, job.limit() - job.limit() / 8)) return false;
    note_overload();
    return true;
  }

  /// The job succeeded in time, after running for `run`.
  void note_success(const TimedJob& job, Nanoseconds run) noexcept {
    // A job this brief is never worth shedding, and leaving it out spares the shared writes.
    learn(key_of(job), run > job.limit() / 1024 ? run : Nanoseconds(), true);
  }

  /// The job ended past its deadline. If its wait is to blame, jobs like it take `run` at least.
  void note_late(const TimedJob& job, Nanoseconds run) noexcept {
    if (job.wait <= job.limit() / 8) return;
    note_overload();
    // It may have hung, which says little about the next.
    learn(key_of(job), std::min(run, TimedJob::most_from_late_jobs), false);
  }

  /// A job ran out of time because of its wait. That holds until one begins with none behind it.
  void note_overload() noexcept {
    if (!is_overloaded_.load(relaxed)) is_overloaded_.store(true, relaxed);
  }

 private:
  static constexpr Nanoseconds most_headroom = std::chrono::milliseconds(50);

  // An entry holds the low bits of its class's key, above the usual run in nanoseconds.
  static constexpr unsigned run_bits = 48;
  static constexpr std::uint64_t run_mask = (std::uint64_t{1} << run_bits) - 1;
  static constexpr unsigned index_bits = 10;

  static std::uint64_t key_of(const TimedJob& job) noexcept {
    return job.class_hash() >> (run_bits - index_bits);
  }

  std::atomic<std::uint64_t>& entry_of(std::uint64_t key) noexcept {
    return entries_[key >> (64 - run_bits)];
  }

  Nanoseconds usual_run(std::uint64_t key) noexcept {
    const std::uint64_t entry = entry_of(key).load(relaxed);
    return Nanoseconds((entry & ~run_mask) == key << run_bits ? entry & run_mask : 0);
  }

  /// It rises slowly and falls fast, so that one slow job does not cost the next ones their turn.
  void learn(std::uint64_t key, Nanoseconds run, bool may_fall) noexcept {
    const Nanoseconds usual = usual_run(key);
    const Nanoseconds error = run - usual;
    if (std::chrono::abs(error) <= usual / 16 || (error.count() < 0 && !may_fall)) return;
    const Nanoseconds next = error.count() > 0 ? usual + error / 4 : run - error / 2;
    const auto bits = std::min(static_cast<std::uint64_t>(next.count()), run_mask);
    entry_of(key).store(key << run_bits | bits, relaxed);
  }

  alignas(cache_line) std::atomic<bool> is_overloaded_{false};
  alignas(cache_line) std::array<std::atomic<std::uint64_t>, 1U << index_bits> entries_{};
};

}  // namespace bulkhead::detail
