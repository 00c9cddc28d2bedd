#include "bulkhead/detail/jobs/combination.hpp"

#include <algorithm>

#include "runtime/base/make_error.hpp"
#include "runtime/jobs/job_pool.hpp"

namespace bulkhead::detail {

// Each watch, the timer and `start` itself is a user of the inputs. The users together hold one
// count of the combination, and the last of them lets go of it all.
void Combination::start(Rule rule, std::vector<Ref<Completion>> inputs, Duration limit) {
  if (inputs.empty() && rule == Rule::any) throw UsageError("any() needs at least one future");
  rule_ = rule;
  watches_ = std::vector<Watch>(inputs.size());
  inputs_ = std::move(inputs);
  const auto lead =
      std::ranges::find_if(inputs_, [](auto& input) { return input->pool != nullptr; });
  if (pool == nullptr && lead != inputs_.end()) {
    (*lead)->pool->environment().services().process.require_current();
    pool = (*lead)->pool;
    pool_owner = pool->share();
    context = (*lead)->context;
  } else if (pool == nullptr) {
    context = Ref<const ContextValues>::share(current_context());
  }
  timed_ = limit != Duration::never() && pool != nullptr && !inputs_[0]->ready();
  const bool fails_with_any = rule == Rule::all && inputs_.size() > 1;
  may_end_early_ = timed_ || rule == Rule::any ||
                   (fails_with_any && std::ranges::any_of(inputs_, [](auto& input) {
                      return input->depends_on_early_end();
                    }));
  undecided_.store(inputs_.size(), relaxed);
  users_.store(inputs_.size() + (timed_ ? 2 : 1), relaxed);
  retain();

  if (timed_) arm(limit);
  if (inputs_.empty()) decide(0);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    Watch& watch = watches_[i];
    watch.owner = this;
    watch.run = [](Runnable& runnable) noexcept {
      auto& self = static_cast<Watch&>(runnable);
      self.owner->input_ended(static_cast<std::size_t>(&self - self.owner->watches_.data()));
    };
    if (!inputs_[i]->observe(watch)) input_ended(i);
  }
  leave();
}

void Combination::arm(Duration limit) noexcept {
  run = [](Runnable& self) noexcept { static_cast<Combination&>(self).expire(Status::timed_out); };
  fire = [](Timer& timer) noexcept {
    auto& self = static_cast<Combination&>(timer);
    self.pool->environment().callbacks.post(self);
  };
  Timers& timers = pool->environment().timers();
  try {
    if (timers.arm(*this, limit.after(timers.now()))) return;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): refused just below
  }
  expire(Status::rejected);
}

void Combination::expire(Status outcome) noexcept {
  Completion& input = *inputs_[0];
  const bool is_late = outcome == Status::timed_out;
  // In these two cases the input's own outcome decides, so that no value is lost.
  if (input.pass_stop_on(is_late ? outcome : Status::cancelled) || input.ready()) return leave();
  if (slot.claim()) {
    try {
      if (const Job* job = input.as_job()) origin_ = job->name();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it ends without a name
    }
    conclude(outcome, is_late ? make_error<TimedOut>("the future was not ready in time")
                              : make_error<Rejected>("the runtime has no timer to give"));
  }
  leave();
}

void Combination::input_ended(std::size_t index) noexcept {
  on_input_end();
  if (watches_[index].is_met.exchange(true, acq_rel)) let_go();
  const bool failed = rule_ == Rule::all && inputs_[index]->status != Status::ok;
  // A failure is never counted down, so the last success means that all have succeeded.
  if (failed || rule_ == Rule::any || is_last_out(undecided_)) decide(index);
  leave();
}

/// For a user of the inputs. True for the one that is to decide.
bool Combination::claim() noexcept {
  if (!slot.claim()) return false;
  if (timed_ && Timers::try_disarm(*this)) leave();
  return true;
}

/// For the decider. Publishes once those unfinished inputs have ended for which `holds` is true.
template <class Holds>
void Combination::publish_after(Holds&& holds) noexcept {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i]->ready() || !holds(*inputs_[i])) continue;
    holds_.fetch_add(1, relaxed);
    if (watches_[i].is_met.exchange(true, acq_rel)) let_go();
  }
  let_go();
}

void Combination::give_up(Status reason) noexcept {
  std::size_t users = users_.load(relaxed);
  do {
    if (users == 0) return;
  } while (!users_.compare_exchange_weak(users, users + 1, relaxed));
  if (claim()) {
    status = reason;
    error = StopScope().stop_error(reason);
    publish_after([](Completion& input) {
      const Job* job = input.as_job();
      return job != nullptr ? job->is_operation() : input.as_combination() != nullptr;
    });
  }
  leave();
}

void Combination::decide(std::size_t index) noexcept {
  if (!claim()) return;
  Status outcome = Status::ok;
  std::exception_ptr cause;
  try {
    if (!inputs_.empty() && rule_ != Rule::settled && inputs_[index]->status != Status::ok) {
      Completion& failed = *inputs_[index];
      origin_ = failed.origin();
      failed.observed = true;
      outcome = failed.status;
      cause = std::move(failed.error);
    } else {
      make_value(inputs_, index);
    }
  } catch (...) {
    outcome = Status::failed;
    cause = std::current_exception();
  }
  conclude(outcome, std::move(cause));
}

void Combination::conclude(Status outcome, std::exception_ptr cause) noexcept {
  status = outcome;
  error = std::move(cause);
  publish_after([this](Completion& input) {
    if (input.pass_stop_on(Status::cancelled)) return true;
    if (stop_reason() == Status::ok) input.cancel();  // Else whoever stopped this does.
    return false;
  });
}

void Combination::let_go() noexcept {
  if (is_last_out(holds_)) publish(status, std::move(error));
}

void Combination::leave() noexcept {
  if (!is_last_out(users_)) return;
  std::vector<Ref<Completion>> inputs;
  {
    const Locked locked(lock_);
    inputs.swap(inputs_);
  }
  for (const Ref<Completion>& input : inputs) {
    // An input that was stopped with the whole is no failure of its own.
    if (!input->observed && input->status != stopped_as_.load(relaxed)) input->abandon();
  }
  drop();
}

Ref<Completion> Combination::input(std::size_t index) noexcept {
  const Locked locked(lock_);
  return index < inputs_.size() ? inputs_[index] : Ref<Completion>();
}

}  // namespace bulkhead::detail
