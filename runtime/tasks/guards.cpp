// Retry, rate limiter and circuit breaker.

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "bulkhead/circuit_breaker.hpp"
#include "bulkhead/rate_limiter.hpp"
#include "bulkhead/retry.hpp"
#include "bulkhead/this_task.hpp"
#include "runtime/text.hpp"

namespace bulkhead {
namespace {

using FractionalSeconds = std::chrono::duration<double>;

void require_option(bool holds, const char* otherwise) {
  if (!holds) throw UsageError(otherwise);
}

/// From 0 to 1, and different in each process: clients that fail together must not return together.
double random_share() {
  thread_local std::minstd_rand random(std::random_device{}());
  return std::uniform_real_distribution<>()(random);
}

bool may_pass(const std::exception_ptr& error) noexcept {
  try {
    std::rethrow_exception(error);
  } catch (const UsageError&) {
    return false;
  } catch (...) {
    return detail::status_of(error) != Status::rejected;
  }
}

}  // namespace

detail::Backoff::Backoff(RetryOptions options)
    : options_(std::move(options)), delay_(options_.first_delay.chrono()) {
  require_option(options_.attempts >= 1, "RetryOptions::attempts must be 1 or more");
  require_option(options_.growth >= 1 && std::isfinite(options_.growth),
                 "RetryOptions::growth must be 1 or more, and finite");
  require_option(options_.jitter >= 0 && options_.jitter <= 1,
                 "RetryOptions::jitter must be from 0 to 1");
}

std::optional<TimePoint> detail::Backoff::after(const std::exception_ptr& error) {
  if (++failures_ == options_.attempts || this_task::stop_requested()) return std::nullopt;
  if (!(options_.retry_if ? options_.retry_if(error) : may_pass(error))) return std::nullopt;
  delay_ = std::min<FractionalSeconds>(delay_, options_.longest_delay.chrono());
  const Duration delay = delay_ * (1 - options_.jitter * random_share());
  delay_ *= options_.growth;
  const TimePoint next = delay.after(this_task::now());
  return next < this_task::deadline() ? std::optional(next) : std::nullopt;
}

RateLimiter::RateLimiter(const RateLimit& limit)
    : limit_(limit), tokens_(static_cast<double>(limit.burst)) {
  require_option(limit.per_second > 0 && std::isfinite(limit.per_second),
                 "RateLimit::per_second must be above 0, and finite");
  require_option(limit.burst >= 1, "RateLimit::burst must be 1 or more");
}

std::optional<TimePoint> RateLimiter::take(std::size_t units, Duration lateness) noexcept {
  const detail::Locked locked(lock_);
  const TimePoint now = std::max(this_task::now(), counted_at_.value_or(TimePoint::min()));
  const auto earned = [&](FractionalSeconds time) { return time.count() * limit_.per_second; };
  const double most = static_cast<double>(limit_.burst) + earned(lateness.chrono());
  if (tokens_ < most) tokens_ = std::min(most, tokens_ + earned(now - counted_at_.value_or(now)));
  counted_at_ = now;
  const FractionalSeconds wait((static_cast<double>(units) - tokens_) / limit_.per_second);
  // Less than the clock can tell is rounding.
  if (Duration(wait) > std::chrono::nanoseconds(1)) return Duration(wait).after(now);
  tokens_ -= static_cast<double>(units);
  return std::nullopt;
}

bool RateLimiter::try_acquire(std::size_t units) noexcept {
  return waiters_.load(detail::relaxed) == 0 && !take(units, {});
}

Task<> RateLimiter::acquire(std::size_t units) {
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
  // Timers fire late. What is earned meanwhile is kept, or a high rate could not be reached.
  constexpr std::chrono::milliseconds lateness(1);
  while (const std::optional<TimePoint> due = take(units, lateness)) co_await sleep_until(*due);
}

CircuitBreaker::CircuitBreaker(CircuitBreakerOptions options) : options_(std::move(options)) {
  require_option(options_.failures >= 1, "CircuitBreakerOptions::failures must be 1 or more");
}

CircuitBreaker::State CircuitBreaker::state() const noexcept {
  const detail::Locked locked(lock_);
  return state_;
}

void CircuitBreaker::enter(State state) noexcept {
  state_ = state;
  failures_ = 0;
  ++epoch_;
}

CircuitBreaker::Epoch CircuitBreaker::admit() {
  this_task::throw_if_stopped();  // The callee is not to blame for that.
  {
    const detail::Locked locked(lock_);
    if (state_ == State::closed) return epoch_;
    // A trial that hangs does not hold up the next, and whichever ends first decides.
    if (const TimePoint now = this_task::now(); now >= next_trial_) {
      if (state_ == State::open) enter(State::half_open);
      next_trial_ = options_.cool_down.after(now);
      return epoch_;
    }
  }
  const std::string name = options_.name.empty() ? "" : detail::in_quotes(options_.name) + ' ';
  throw CircuitOpen("the circuit " + name + "is open");
}

void CircuitBreaker::record(Epoch epoch, const std::exception_ptr& error) {
  if (error && detail::this_thread.scope->stop_reason() == Status::cancelled) return;
  const bool failed = error && (!options_.is_failure || options_.is_failure(error));
  const detail::Locked locked(lock_);
  if (epoch != epoch_) return;
  if (!failed) {
    failures_ = 0;
    if (state_ == State::half_open) enter(State::closed);
  } else if (state_ == State::half_open || ++failures_ == options_.failures) {
    enter(State::open);
    next_trial_ = options_.cool_down.after(this_task::now());
  }
}

std::string_view to_string(CircuitBreaker::State state) noexcept {
  constexpr std::array names{"closed", "open", "half_open"};
  return names[static_cast<std::size_t>(state)];
}

}  // namespace bulkhead
