#include "bulkhead/circuit_breaker.hpp"

#include <array>

#include "bulkhead/this_task.hpp"
#include "runtime/base/require_setting.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {

using detail::relaxed;

CircuitBreaker::CircuitBreaker(CircuitBreakerOptions options) : options_(std::move(options)) {
  detail::require_setting(options_.failures >= 1,
                          "CircuitBreakerOptions::failures must be 1 or more");
}

void CircuitBreaker::enter(State state) noexcept {
  const Epoch changes = epoch_.load(relaxed) / one_change + 1;
  epoch_.store(changes * one_change + static_cast<Epoch>(state), relaxed);
  failures_.store(0, relaxed);
}

std::optional<CircuitBreaker::Epoch> CircuitBreaker::admit(detail::TaskKind kind) {
  // The callee is to blame for neither a refusal nor a stop. The work may have an item to give
  // back.
  if (detail::this_thread.scope->job->refusal()) return std::nullopt;
  if (this_task::stop_requested()) {
    if (!detail::is_skippable(kind) && state() == State::closed) return std::nullopt;
    this_task::throw_if_stopped();
  }
  if (const Epoch epoch = epoch_.load(relaxed); state_of(epoch) == State::closed) return epoch;
  {
    const detail::Locked locked(lock_);
    if (state() == State::closed) return epoch_.load(relaxed);
    // A trial that hangs does not hold up the next, and whichever ends first decides.
    if (const TimePoint now = this_task::now(); now >= next_trial_) {
      if (state() == State::open) enter(State::half_open);
      next_trial_ = options_.cool_down.after(now);
      return epoch_.load(relaxed);
    }
  }
  const std::string name = options_.name.empty() ? "" : detail::in_quotes(options_.name) + ' ';
  throw CircuitOpen("the circuit " + name + "is open");
}

void CircuitBreaker::record(Epoch epoch, const std::exception_ptr& error) {
  if (error && detail::this_thread.scope->stop_reason() == Status::cancelled) return;
  const bool failed = error && (!options_.is_failure || options_.is_failure(error));
  if (!failed && state_of(epoch) == State::closed && failures_.load(relaxed) == 0) return;
  const detail::Locked locked(lock_);
  if (epoch != epoch_.load(relaxed)) return;
  if (!failed) {
    failures_.store(0, relaxed);
    if (state() == State::half_open) enter(State::closed);
  } else if (state() == State::half_open ||
             failures_.fetch_add(1, relaxed) + 1 == options_.failures) {
    enter(State::open);
    next_trial_ = options_.cool_down.after(this_task::now());
  }
}

std::string_view to_string(CircuitBreaker::State state) noexcept {
  constexpr std::array names{"closed", "open", "half_open"};
  return names[static_cast<std::size_t>(state)];
}

}  // namespace bulkhead
