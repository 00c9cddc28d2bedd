#include "runtime/threads/thread_registry.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "bulkhead/detail/base/assert.hpp"
#include "runtime/base/cpu_clock.hpp"
#include "runtime/base/stopwatch_clock.hpp"
#include "runtime/threads/thread.hpp"

namespace bulkhead::detail {
namespace {

void operator+=(ThreadTimes& sum, const ThreadTimes& more) noexcept {
  sum.busy += more.busy;
  sum.cpu += more.cpu;
}

}  // namespace

void ThreadRecord::work() noexcept {
  Thread::finish_move();
  const auto now = StopwatchClock::now();
  work_began_.store(now, relaxed);
  busy_.store(busy_.load(relaxed) - 2 * now.count() + 1, relaxed);
  doing_.store(ThreadSnapshot::working, seq_cst);  // Before the thread looks at the `Parker`.
}

void ThreadRecord::rest(ThreadSnapshot::Doing why) noexcept {
  const auto now = StopwatchClock::now();
  work_ended_.store(now, relaxed);
  busy_.store(busy_.load(relaxed) + 2 * now.count() - 1, relaxed);
  doing_.store(why, relaxed);
  rests_.store(rests_.load(relaxed) + 1, release);  // With `snapshots`, which then sees `why`.
}

void ThreadRecord::set_region(std::string_view name) noexcept {
  const Locked locked(region_lock_);
  region_turn_.store(turn_.load(relaxed), relaxed);
  try {
    region_ = name;
  } catch (const std::bad_alloc&) {
    region_.clear();
  }
}

std::string ThreadRecord::region() {
  const Locked locked(region_lock_);
  return region_turn_.load(relaxed) == turn_.load(relaxed) ? region_ : std::string();
}

ThreadTimes ThreadRecord::times() noexcept {
  const std::int64_t code = busy_.load(relaxed);
  const std::int64_t busy = (code >> 1) + ((code & 1) != 0 ? StopwatchClock::now().count() : 0);
  // A look just as the work ends counts a little too much, and a counter must never go back.
  busy_seen_ = std::max(busy_seen_, std::chrono::nanoseconds(busy));
  return {busy_seen_, cpu_time_on(cpu_clock_)};
}

void ThreadRegistry::join(ThreadRecord& record, std::string_view name, std::string_view pool,
                          int slot) noexcept {
  BULKHEAD_ASSERT(ThreadRecord::own_ == nullptr);
  const std::lock_guard locked(lock_);
  record.id_ = gettid();
  pthread_getcpuclockid(pthread_self(), &record.cpu_clock_);
  record.name_ = name;
  record.pool_ = pool;
  record.slot_ = slot;
  records_.push_back(record);
  ThreadRecord::own_ = &record;
}

void ThreadRegistry::leave(ThreadRecord& record) noexcept {
  BULKHEAD_ASSERT(ThreadRecord::own_ == &record);
  const std::lock_guard locked(lock_);
  ThreadRecord::own_ = nullptr;
  records_.remove(record);
  try {
    ended_[std::string(record.pool_)][record.slot_] += record.times();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): only its times are lost
  }
}

std::vector<ThreadSnapshot> ThreadRegistry::snapshots() const {
  std::vector<ThreadSnapshot> all;
  const std::lock_guard locked(lock_);
  for (ThreadRecord* one = records_.front(); one != nullptr; one = records_.after(*one)) {
    const ThreadTimes times = one->times();
    all.push_back({one->id_, std::string(one->name_), std::string(one->pool_),
                   one->rests_.load(acquire), one->doing_.load(seq_cst), one->turn_.load(relaxed),
                   one->job_.load(acquire), one->trace_.load(relaxed), one->cpu_clock_, times.cpu,
                   times.busy, one->work_began_.load(relaxed), one->work_ended_.load(relaxed),
                   one->region()});
  }
  return all;
}

bool ThreadRegistry::is_any_working(std::string_view pool) const noexcept {
  const std::lock_guard locked(lock_);
  for (ThreadRecord* one = records_.front(); one != nullptr; one = records_.after(*one)) {
    if (one->pool_ == pool && one->doing_.load(seq_cst) != ThreadSnapshot::resting) return true;
  }
  return false;
}

std::map<int, ThreadTimes> ThreadRegistry::times_by_slot(std::string_view pool) const {
  std::map<int, ThreadTimes> slots;
  const std::lock_guard locked(lock_);
  if (const auto ended = ended_.find(pool); ended != ended_.end()) slots = ended->second;
  for (ThreadRecord* one = records_.front(); one != nullptr; one = records_.after(*one)) {
    if (one->pool_ == pool) slots[one->slot_] += one->times();
  }
  return slots;
}

}  // namespace bulkhead::detail
