#include "bulkhead/retry.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "bulkhead/this_task.hpp"
#include "runtime/base/require_setting.hpp"

namespace bulkhead {
namespace {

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
  detail::require_setting(options_.attempts >= 1, "RetryOptions::attempts must be 1 or more");
  detail::require_setting(options_.multiplier >= 1 && std::isfinite(options_.multiplier),
                          "RetryOptions::multiplier must be 1 or more, and finite");
  detail::require_setting(options_.jitter >= 0 && options_.jitter <= 1,
                          "RetryOptions::jitter must be from 0 to 1");
}

std::optional<TimePoint> detail::Backoff::after(const std::exception_ptr& error) {
  if (++failures_ == options_.attempts || this_task::stop_requested()) return std::nullopt;
  if (!(options_.retry_if ? options_.retry_if(error) : may_pass(error))) return std::nullopt;
  delay_ = std::min<std::chrono::duration<double>>(delay_, options_.max_delay.chrono());
  const Duration delay = delay_ * (1 - options_.jitter * random_share());
  delay_ *= options_.multiplier;
  const TimePoint next = delay.after(this_task::now());
  return next < this_task::deadline() ? std::optional(next) : std::nullopt;
}

}  // namespace bulkhead
