#include "bulkhead/rate_limiter.hpp"

#include <algorithm>
#include <cmath>

#include "bulkhead/sleep.hpp"
#include "bulkhead/this_task.hpp"
#include "runtime/base/require_setting.hpp"

namespace bulkhead {
namespace {

// What a waiter earns while its timer is late is kept this long, or a high rate could not be
// reached.
constexpr std::chrono::milliseconds timer_lateness(1);

}  // namespace

RateLimiter::RateLimiter(const RateLimit& limit)
    : limit_(limit), tokens_(static_cast<double>(limit.burst)) {
  detail::require_setting(limit.per_second > 0 && std::isfinite(limit.per_second),
                          "RateLimit::per_second must be above 0, and finite");
  detail::require_setting(limit.burst >= 1, "RateLimit::burst must be 1 or more");
}

std::optional<TimePoint> RateLimiter::take(std::size_t units, Duration lateness) noexcept {
  const detail::Locked locked(lock_);
  const TimePoint now = std::max(this_task::now(), counted_at_.value_or(TimePoint::min()));
  const auto earned = [&](std::chrono::duration<double> time) {
    return time.count() * limit_.per_second;
  };
  const double most = static_cast<double>(limit_.burst) + earned(lateness.chrono());
  if (tokens_ < most) tokens_ = std::min(most, tokens_ + earned(now - counted_at_.value_or(now)));
  if (now - counted_at_.value_or(now) > timer_lateness) tokens_ = std::min(tokens_, most);
  counted_at_ = now;
  const std::chrono::duration<double> wait((static_cast<double>(units) - tokens_) /
                                           limit_.per_second);
  // Less than the clock can tell is rounding.
  if (Duration(wait) > std::chrono::nanoseconds(1)) return Duration(wait).after(now);
  tokens_ -= static_cast<double>(units);
  return std::nullopt;
}

bool RateLimiter::try_acquire(std::size_t units) noexcept {
  return waiters_.load(detail::relaxed) == 0 && !take(units, {});
}

Task<> RateLimiter::acquire(std::size_t units) { return detail::as_operation(wait_for(units)); }

Task<> RateLimiter::wait_for(std::size_t units) {
  if (units > limit_.burst) {
    throw UsageError("acquire(" + std::to_string(units) + ") could never succeed: the burst is " +
                     std::to_string(limit_.burst));
  }
  this_task::throw_if_stopped();
  if (try_acquire(units)) co_return;
  waiters_.fetch_add(1, detail::relaxed);
  const auto leave = [](std::atomic<std::size_t>* count) { count->fetch_sub(1, detail::relaxed); };
  const std::unique_ptr<std::atomic<std::size_t>, decltype(leave)> counted(&waiters_);
  const auto front = co_await front_.lock();
  while (const std::optional<TimePoint> due = take(units, timer_lateness))
    co_await sleep_until(*due);
}

}  // namespace bulkhead
