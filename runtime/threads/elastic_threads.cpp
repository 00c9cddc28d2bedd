#include "runtime/threads/elastic_threads.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include "runtime/base/futex.hpp"

namespace bulkhead::detail {
namespace {

/// A thread beyond the limit stays this long, so that a loop that needs one does not start one for
/// each turn.
constexpr Duration surplus_keep_alive = std::chrono::milliseconds(10);

}  // namespace

thread_local ElasticThreads::Member* ElasticThreads::current_ = nullptr;

ElasticThreads::ElasticThreads(Placer& placer, ThreadSpec spec, Limits limits, Duties duties)
    : placer_(placer), duties_(std::move(duties)), spec_(std::move(spec)), limits_(limits) {}

void ElasticThreads::start_member() {
  if (idle_.capacity() <= size()) idle_.reserve(2 * size() + 1);
  Members one(1);
  one.front().thread = Thread(placer_, spec_, [this, self = one.begin()] { work(self); });
  members_.splice(members_.end(), one);
  size_.fetch_add(1, relaxed);
  ++expected_;
}

void ElasticThreads::ensure(std::size_t count, std::optional<Limits> limits) {
  if (!limits && size_.load(seq_cst) >= count) return;  // Pairs with `try_leave`.
  const std::lock_guard locked(lock_);
  while (!stopping_ && size() < count) start_member();
  if (limits) limits_ = *limits;
}

void ElasticThreads::call_idle_member() noexcept {
  Member& member = *idle_.back();
  idle_.pop_back();
  member.expected = true;
  ++expected_;
  member.wake.notify_one();
}

/// Makes sure that a member is on its way for one more piece of work.
bool ElasticThreads::find_member(bool beyond_max) noexcept {
  if (queued_ < expected_) return true;
  if (!idle_.empty()) {
    call_idle_member();
    return true;
  }
  if (size() >= limits_.max && !beyond_max) return false;
  try {
    start_member();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

bool ElasticThreads::post(Runnable& runnable) noexcept {
  const std::lock_guard locked(lock_);
  if (stopping_) return false;
  find_member(false);
  queue_.push_back(runnable);
  ++queued_;
  return true;
}

void ElasticThreads::review() noexcept {
  const std::lock_guard locked(lock_);
  if (awaits_review_ && !idle_.empty() && !duties_.expects_work()) call_idle_member();
}

void ElasticThreads::about_to_finish() noexcept {
  const std::lock_guard locked(lock_);
  if (!std::exchange(current_->expected, true)) ++expected_;
}

/// The last member stays if work is expected. It counts itself out before it asks, and whoever
/// expects work has said so before its `ensure`, so one of the two sees the other.
bool ElasticThreads::try_leave() noexcept {
  if (size_.fetch_sub(1, seq_cst) > 1 || stopping_ || !duties_.expects_work ||
      !duties_.expects_work())
    return true;
  size_.fetch_add(1, relaxed);
  return false;
}

/// False if the member has counted itself out, and must leave.
bool ElasticThreads::await_work(Member& self, std::unique_lock<std::mutex>& locked) {
  const TimePoint idle_since = std::chrono::steady_clock::now();
  for (;;) {
    if (std::exchange(self.expected, false)) --expected_;
    if (queued_ != 0) return true;
    if (stopping_) return !try_leave();

    TimePoint until = TimePoint::max();
    if (size() > limits_.min) {
      const TimePoint now = std::chrono::steady_clock::now();
      const bool is_surplus = size() > limits_.max;
      until = (is_surplus ? std::min(limits_.keep_alive, surplus_keep_alive) : limits_.keep_alive)
                  .after(idle_since);
      if (until <= now) {
        if (try_leave()) return false;
        until = TimePoint::max();
        awaits_review_ = true;
      }
    }
    idle_.push_back(&self);
    steady_wait(self.wake, locked, until);
    awaits_review_ = false;
    if (!self.expected) std::erase(idle_, &self);
  }
}

void ElasticThreads::work(Members::iterator self) noexcept {
  current_ = &*self;
  ThreadRecord& record = *ThreadRecord::own();
  if (duties_.on_start) duties_.on_start();
  std::unique_lock locked(lock_);
  while (await_work(*self, locked)) {
    Runnable& runnable = *queue_.pop_front();
    --queued_;
    locked.unlock();
    record.work();
    duties_.serve(runnable);
    record.rest();
    locked.lock();
  }
  locked.unlock();
  if (duties_.on_stop) duties_.on_stop();

  Members previous;  // Joined as this function returns.
  locked.lock();
  previous.swap(last_to_leave_);
  last_to_leave_.splice(last_to_leave_.end(), members_, self);
  left_.notify_all();
  locked.unlock();
}

void ElasticThreads::set_limits(Limits limits) noexcept {
  const std::lock_guard locked(lock_);
  limits_ = limits;
  while (!idle_.empty()) call_idle_member();
}

void ElasticThreads::move_to(const ThreadPlan& where) noexcept {
  const std::lock_guard locked(lock_);
  for (Member& member : members_) member.thread.move_or_note(placer_, where);
  try {
    spec_.where = where;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): new threads start as before
  }
}

void ElasticThreads::stop() noexcept {
  Members last;
  std::unique_lock locked(lock_);
  stopping_ = true;
  while (!idle_.empty()) call_idle_member();
  left_.wait(locked, [&] { return members_.empty(); });
  last.swap(last_to_leave_);
}

}  // namespace bulkhead::detail
