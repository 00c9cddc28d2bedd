// A pool's settings, its places and seats, and its part in a shutdown.

#include "runtime/pools/pool_core.hpp"

#include <utility>

namespace bulkhead::detail {

std::shared_ptr<const PoolCore::Rules> PoolCore::rules() const noexcept {
  const Locked locked(rules_lock_);
  return rules_;
}

void PoolCore::call_thread_hook(std::function<void()> Hooks::* hook) const noexcept {
  const auto current = rules();
  if (current->hooks.*hook)
    call_hook(services().reporter, name(), "thread hook", current->hooks.*hook);
}

void PoolCore::leave_waiting() noexcept {
  waiting_.leave();
  if (parked_count_.load(seq_cst) != 0) [[unlikely]] {
    Section(*this).settle();
  }
}

void PoolCore::leave_active() noexcept {
  if (active_.leave_was_full()) [[unlikely]] {
    on_active_room();
    Section(*this).settle();
  }
}

void PoolCore::vacate() noexcept {
  if (!this_thread.seated) return;
  this_thread.seated = false;
  on_vacate();
  Section section(*this);
  --seats_;
  section.settle();
}

/// Ends the parked and delayed jobs for which `outcome` is not `ok`.
template <class Outcome>
void PoolCore::discard_listed(const char* why, Outcome&& outcome, Discard how) noexcept {
  JobList taken;
  {
    Section section(*this);
    for (JobList* list : {&delayed_, &parked_}) {
      for (Job *job = list->front(), *next = nullptr; job != nullptr; job = next) {
        next = list->after(*job);
        job->discarded_as = outcome(*job);
        if (job->discarded_as == Status::ok) continue;
        list->remove(*job);
        taken.push_back(*job);
        job->phase.store(Phase::started, seq_cst);
        if (list == &parked_) {
          parked_count_.fetch_sub(1, relaxed);
        } else {
          delayed_count_.fetch_sub(1, relaxed);
          waiting_.leave();
        }
      }
    }
    section.settle();
  }
  while (Job* job = taken.pop_front()) (this->*how)(*job, job->discarded_as, why);
}

void PoolCore::set_rules(std::shared_ptr<const Rules> rules) noexcept {
  const bool has_queue = rules->capacity != 0;
  waiting_.set_limit(static_cast<std::int64_t>(rules->capacity));
  active_.set_limit(static_cast<std::int64_t>(rules->max_active));
  max_wait_.store(rules->max_wait, relaxed);
  has_job_hooks_.store(rules->hooks.before_job || rules->hooks.after_job, relaxed);
  {
    const Locked locked(rules_lock_);
    rules_.swap(rules);
  }
  if (has_queue) return Section(*this).settle();
  // These would never be admitted, nor would anything that is parked behind them. The caller
  // holds the settings' lock, which `on_error` may want.
  const auto outcome = [](const Job& job) {
    const bool is_parked = job.phase.load(relaxed) == Phase::parked;
    return is_parked && is_delayed(job) ? Status::rejected : Status::ok;
  };
  discard_listed(cannot_delay, outcome, &PoolCore::discard_by_courier);
}

void PoolCore::begin_drain() noexcept {
  discard_listed(is_shutting_down, [](const Job& job) {
    if (job.phase.load(relaxed) == Phase::parked && !job.extras->is_follow_up) {
      return Status::rejected;
    }
    return job.extras->daemon ? Status::cancelled : Status::ok;
  });
  for_each_running([](Job& job) {
    if (is_daemon(job)) job.root.stop(Status::cancelled);
  });
}

void PoolCore::evict_waiting() noexcept {
  // A submitter that still waits for room is refused, and so keeps the job of telling its user.
  discard_listed(is_shutting_down, [](const Job& job) {
    return job.extras->submitter_waits ? Status::rejected : Status::cancelled;
  });
  while (Job* job = take_oldest()) {
    leave_waiting();
    discard(*job, Status::cancelled);
  }
}

void PoolCore::cancel_running() noexcept {
  for_each_running([](Job& job) { job.root.stop(Status::cancelled); });
}

std::vector<UnstartedJob> PoolCore::collect_unstarted() {
  const Locked locked(lock_);
  collected_ = true;
  return std::exchange(unstarted_, {});
}

}  // namespace bulkhead::detail
