#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "bulkhead/detail/base/shards.hpp"
#include "bulkhead/detail/base/sync.hpp"
#include "bulkhead/duration.hpp"
#include "bulkhead/errors.hpp"
#include "bulkhead/stats.hpp"
#include "runtime/base/futex.hpp"

namespace bulkhead::detail {

/// Lets threads sleep until some ledgers of a runtime are idle. It costs nothing while none does.
///
/// Invariant: a waiter counts itself in and then reads the ledgers; a ledger is written and then
/// reads that count. All four are sequentially consistent, so one side sees the other.
class IdleWatch {
 public:
  /// True if `is_idle` held before `until`.
  template <class IsIdle>
  bool wait(IsIdle&& is_idle, TimePoint until) noexcept {
    waiters_.fetch_add(1, seq_cst);
    bool idle = false;
    for (bool in_time = true;;) {
      const std::uint32_t events = events_.load(seq_cst);
      idle = is_idle();
      if (idle || !in_time) break;
      in_time = futex_wait_until(events_, events, until);
    }
    waiters_.fetch_sub(1, relaxed);
    return idle;
  }

  bool has_waiters() const noexcept { return waiters_.load(seq_cst) != 0; }

  void notify() noexcept {
    events_.fetch_add(1, seq_cst);
    NativeSync::wake(events_);
  }

 private:
  std::atomic<unsigned> waiters_{0};
  NativeSync::Word events_{0};
};

/// Counts a pool's work in and out.
///
/// Each piece is opened, counted under one status, and closed, in that order. The pool is idle when
/// all that was opened is closed. Work is opened before the pool's state is read, and a shutdown
/// sets the state before it reads the ledger, so work that races it is refused or waited for.
class Ledger {
 public:
  /// Whether the ledger is idle is a sum over all threads, which costs too much to take at each
  /// close. While this lives, its thread's closes tell no waiter, and it must `catch_up` whenever
  /// it runs out of the pool's work.
  class QuietCloser {
   public:
    explicit QuietCloser(Ledger& ledger) noexcept : ledger_(ledger) { closed_quietly_ = &ledger; }
    QuietCloser(const QuietCloser&) = delete;
    QuietCloser& operator=(const QuietCloser&) = delete;
    ~QuietCloser() { closed_quietly_ = nullptr; }

    void catch_up() noexcept { ledger_.notify_if_idle(ledger_.watch_); }

   private:
    Ledger& ledger_;
  };

  explicit Ledger(IdleWatch& watch) noexcept : watch_(watch) {}

  void open(std::uint64_t pieces = 1) noexcept {
    shards_.own().submitted.fetch_add(pieces, seq_cst);
  }
  /// Opens a piece that is no job: a callback that may yet submit one. It has no status.
  void hold() noexcept { shards_.own().holds.fetch_add(1, seq_cst); }

  /// Sequentially consistent, as a sign of life for the watchdog's `Parker`.
  void count(Status status, std::uint64_t pieces = 1) noexcept {
    shards_.own().by_status[static_cast<std::size_t>(status)].fetch_add(pieces, seq_cst);
  }

  /// After this the pool may be destroyed, unless the caller owns it or is a thread of its runtime.
  void close(std::uint64_t pieces = 1) noexcept {
    IdleWatch& watch = watch_;
    note_release(this);
    shards_.own().closed.fetch_add(pieces, seq_cst);
    if (closed_quietly_ != this) notify_if_idle(watch);
  }

  // Both only rise. If `closed` is read first and they are equal, there was an idle moment.
  std::uint64_t closed() const noexcept {
    const std::uint64_t closed = sum_of(&Counts::closed);
    note_acquire(this);
    return closed;
  }
  std::uint64_t opened() const noexcept { return submitted() + sum_of(&Counts::holds); }

  bool is_idle() const noexcept {
    const std::uint64_t before = closed();
    return before == opened();
  }

  std::uint64_t submitted() const noexcept { return sum_of(&Counts::submitted); }

  /// Adds the count of each status.
  void add_outcomes(Stats& stats) const noexcept {
    const std::array totals{&stats.ok, &stats.failed, &stats.rejected, &stats.timed_out,
                            &stats.cancelled};
    for (const Counts& shard : shards_.in_use()) {
      for (std::size_t i = 0; i < totals.size(); ++i)
        *totals[i] += shard.by_status[i].load(seq_cst);
    }
  }

 private:
  using Count = std::atomic<std::uint64_t>;

  struct Counts {
    Count submitted{0};
    Count holds{0};
    Count closed{0};
    std::array<Count, 5> by_status{};
  };

  std::uint64_t sum_of(Count Counts::* count) const noexcept {
    std::uint64_t sum = 0;
    for (const Counts& shard : shards_.in_use()) sum += (shard.*count).load(seq_cst);
    return sum;
  }

  void notify_if_idle(IdleWatch& watch) const noexcept {
    if (watch.has_waiters() && is_idle()) watch.notify();
  }

  static inline constinit thread_local const Ledger* closed_quietly_ = nullptr;

  IdleWatch& watch_;
  Shards<Counts> shards_;
};

}  // namespace bulkhead::detail
