#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/detail/base/list.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

struct ThreadTimes {
  std::chrono::nanoseconds busy{};
  std::chrono::nanoseconds cpu{};
};

/// What a thread was doing when somebody looked.
struct ThreadSnapshot {
  enum Doing : unsigned char { resting, working, joining };

  int id;
  std::string name;
  std::string pool;
  std::uint64_t rests;  ///< The same in two snapshots if the thread has not rested in between.
  Doing doing;
  std::uint64_t turn;  ///< The same in two snapshots if the thread has had one thing to do since.
  const void* job;     ///< Only to compare with: it may have ended. Null between turns.
  unsigned trace;      ///< The number of the last trace that has seen it begin a turn.
  clockid_t cpu_clock;
  std::chrono::nanoseconds cpu_time;
  std::chrono::nanoseconds busy;
  std::chrono::nanoseconds work_began;  ///< The last time of each, on the `StopwatchClock`.
  std::chrono::nanoseconds work_ended;
  std::string region;  ///< Empty unless it has entered or returned to one in this turn.
};

/// A thread's own account of itself, on its stack. It alone writes; the registry reads.
class ThreadRecord {
 public:
  /// Null on a thread that no runtime started.
  static ThreadRecord* own() noexcept { return own_; }

  void work() noexcept;
  void rest(ThreadSnapshot::Doing why = ThreadSnapshot::resting) noexcept;

  void begin_turn(const void* job) noexcept {
    job_.store(job, release);  // With `snapshots`, which then sees what `set_trace` stored.
    turn_.store(turn_.load(relaxed) + 1, relaxed);
  }
  void end_turn() noexcept {
    job_.store(nullptr, relaxed);
    // Pairs with the heavy fence that follows the start of a trace or a profile. Either this thread
    // then sees the switch, or the starter sees that the turn has ended.
    NativeSync::light_fence();
  }
  void set_trace(unsigned number) noexcept { trace_.store(number, relaxed); }
  /// The work in hand has made progress, which the watchdog counts as a new turn.
  void next_turn() noexcept {
    const std::uint64_t turn = turn_.load(relaxed);
    if (region_turn_.load(relaxed) == turn) region_turn_.store(turn + 1, relaxed);
    turn_.store(turn + 1, relaxed);
  }
  /// For a trace or a profile that starts later in this turn.
  void set_region(std::string_view name) noexcept;

 private:
  friend class ThreadRegistry;

  ThreadTimes times() noexcept;
  std::string region();

  static inline constinit thread_local ThreadRecord* own_ = nullptr;

  std::atomic<ThreadSnapshot::Doing> doing_{ThreadSnapshot::resting};
  std::atomic<std::uint64_t> rests_{0};
  std::atomic<std::uint64_t> turn_{0};
  std::atomic<const void*> job_{nullptr};
  std::atomic<unsigned> trace_{0};
  // Twice the busy nanoseconds. In work: twice (those less the time it began), plus one.
  std::atomic<std::int64_t> busy_{0};
  std::atomic<std::chrono::nanoseconds> work_began_{};
  std::atomic<std::chrono::nanoseconds> work_ended_{};

  Lock region_lock_;
  std::string region_;                         // Under that lock.
  std::atomic<std::uint64_t> region_turn_{0};  // The `turn_` in which it holds.

  // Under the registry's lock.
  int id_ = 0;
  clockid_t cpu_clock_{};
  std::string_view name_;
  std::string_view pool_;
  int slot_ = 0;
  std::chrono::nanoseconds busy_seen_{};
  ListLink<ThreadRecord> link_{};
};

/// The threads of one runtime, and the time used by those that have ended.
class ThreadRegistry {
 public:
  /// For the calling thread. The texts must last until it leaves. Threads that follow one another
  /// in a `slot` of their pool share a total.
  void join(ThreadRecord& record, std::string_view name, std::string_view pool, int slot) noexcept;
  void leave(ThreadRecord& record) noexcept;

  std::vector<ThreadSnapshot> snapshots() const;
  bool is_any_working(std::string_view pool) const noexcept;
  std::map<int, ThreadTimes> times_by_slot(std::string_view pool) const;

 private:
  mutable std::mutex lock_;
  List<ThreadRecord, &ThreadRecord::link_> records_;
  std::map<std::string, std::map<int, ThreadTimes>, std::less<>> ended_;
};

}  // namespace bulkhead::detail
