#include "runtime/pools/pool_core.hpp"

#include <algorithm>

#include "runtime/pools/job_life.hpp"
#include "runtime/pools/job_stops.hpp"
#include "runtime/pools/submission.hpp"
#include "runtime/scheduler/await_frames.hpp"

namespace bulkhead::detail {
namespace {

bool has_turn_hooks(const Hooks& hooks) noexcept { return hooks.on_resume || hooks.on_suspend; }

RunningJob listing_of(const Job& job) {
  const bool overrunning = job.extras != nullptr && job.extras->overrunning.load(relaxed);
  return {job.environment().name(), std::string(job.name()), Context(job.context), overrunning};
}

JobSnapshot snapshot_of(const Job& job, JobStage stage) {
  const Timers& timers = job.environment().timers();
  JobSnapshot seen{
      static_cast<const JobIdentity*>(&job), job.holder_mark(), job.submitted_at, {}, {}};
  seen.info.context = Context(job.context).entries();
  seen.info.pool = job.environment().name();
  seen.info.name = job.name();
  seen.info.stage = stage;
  if (job.root.deadline != TimePoint::max()) {
    seen.info.time_left = std::max(job.root.deadline, TimePoint()) - timers.now();
  }
  return seen;
}

/// Under the lock of the wait's list.
WaitSnapshot snapshot_of(WaitInfo wait) {
  const bool needs_future = wait.future != nullptr && !wait.future->ready() && !wait.is_for_guest;
  const JobIdentity* awaited = needs_future ? wait.future->as_job() : nullptr;
  return {std::move(wait.text), frames_from(wait.waiter), wait.holder, awaited, wait.grants};
}

}  // namespace

void PoolCore::call_thread_hook(std::function<void()> Hooks::* hook) const noexcept {
  const auto current = rules.get();
  if (current->hooks.*hook) {
    call_hook(services().reporter, name(), "thread hook", current->hooks.*hook);
  }
}

std::shared_ptr<const Hooks> PoolCore::turn_hooks() const noexcept {
  const auto current = rules.get();
  if (!has_turn_hooks(current->hooks)) return nullptr;
  return {current, &current->hooks};
}

void PoolCore::set_rules(std::shared_ptr<const Rules> next) noexcept {
  admission.set_capacity(next->capacity);
  permits.set_limit(next->max_active);
  if (has_turn_hooks(next->hooks)) services().probes.switches.turn_on(Switches::turn_hooks);
  rules.set(std::move(next));
  queue().on_free_permit();
  admission.admit_parked();
}

void PoolCore::prepare(Job& job, Entry entry, const JobOptions* options) {
  prepare_job(*this, job, entry, options);
}

void PoolCore::arm_stops(Job& job) { arm_deadline_and_token(job); }

Status PoolCore::submit(Job& job) noexcept { return submit_job(job); }

bool PoolCore::withdraw(Job& job) noexcept { return withdraw_job(job, {job.root.stop_reason()}); }

void PoolCore::skip(Job& job, Status status, std::exception_ptr error) noexcept {
  skip_job(job, status, std::move(error));
}

bool PoolCore::inherit(Job& job, Job* waiter) noexcept {
  using enum Admission::Inheritance;
  const Admission::Inheritance result = admission.inherit(job, waiter);
  if (result == claimed) {
    queue().tidy();
    start_without_permit(job);
  }
  return result != too_late;
}

bool PoolCore::outlasts_cancel(const Job& job) const noexcept {
  if (!job.is_borrowed() || job.borrower() == nullptr || !takes_work_from(*job.borrower())) {
    return false;
  }
  // Only a shield and the root of a job that nobody borrowed have no parent.
  const StopScope* top = &job.root;
  while (top->parent() != nullptr) top = top->parent();
  return top != &static_cast<const Job*>(top->job)->root;
}

bool PoolCore::may_begin_after_cancel(const Job& job) const noexcept {
  if (!job.is_continuation()) return outlasts_cancel(job);
  return !job.extras->continuation->needs_success && !has_delay(job) &&
         (job.entry == Entry::continuation || services().draining.load());
}

void PoolCore::begin_drain() noexcept {
  JobList taken = admission.take_if(
      [](const Job& job) { return job.extras->daemon || !job.extras->outlasts_drain; });
  while (Job* job = taken.pop_front()) {
    discard_job(*job, job->extras->outlasts_drain ? Verdict{Status::cancelled}
                                                  : rejection(Refusal::shutting_down));
  }
  running.for_each([](Job& job) {
    if (is_daemon(job)) job.root.stop(Status::cancelled);
  });
}

void PoolCore::evict_waiting() noexcept {
  const auto evict = [this](Job& job) {
    if (may_begin_after_cancel(job)) {
      Permits::inherit(job, nullptr);
      return start_without_permit(job);
    }
    // A submitter that still waits for room is refused, and so keeps the task of telling its user.
    const bool is_awaited = job.extras != nullptr && job.extras->ticket;
    discard_job(job, is_awaited ? rejection(Refusal::shutting_down) : Verdict{Status::cancelled});
  };
  JobList taken = admission.take_if(
      [this](const Job& job) { return !job.state.is(Phase::delayed) || !outlasts_cancel(job); });
  while (Job* job = taken.pop_front()) evict(*job);
  while (Job* job = queue().take_oldest()) {
    admission.give_room_back();
    admission.admit_parked();
    evict(*job);
  }
}

void PoolCore::cancel_running() noexcept {
  running.for_each([this](Job& job) {
    if (!outlasts_cancel(job)) job.root.stop(Status::cancelled);
  });
}

void PoolCore::add_gauges(Stats& stats) const {
  const auto count = [](std::int64_t value) {
    return static_cast<std::uint64_t>(std::max<std::int64_t>(value, 0));
  };
  const std::int64_t begun = running.permits();
  stats.active = count(std::min(begun, permits.taken()));
  const std::int64_t queued = admission.queued();
  stats.delayed = admission.delayed();
  stats.queued = count(queued) + stats.delayed;
  stats.room = count(admission.capacity() - queued);
  stats.most_queued = std::max(count(admission.most_queued()), stats.queued);
  stats.parked = admission.parked();
  stats.overrunning = overrunning.load(relaxed);
}

Pressure PoolCore::pressure() const noexcept {
  const std::int64_t queued = admission.queued();
  const auto parked = static_cast<std::int64_t>(admission.parked());
  Pressure pressure{.capacity = static_cast<std::size_t>(admission.capacity()),
                    .has_queue = true,
                    .due = queued + parked + (queue().has_started_jobs() ? 1 : 0),
                    .is_full = parked != 0 || (queued != 0 && queued >= admission.capacity()),
                    .overflows = admission.overflows()};
  if (permits.taken() >= permits.limit()) {
    pressure.bound = {"max_active", static_cast<std::size_t>(permits.limit())};
  }
  return pressure;
}

std::vector<RunningJob> PoolCore::running_jobs() const {
  std::vector<RunningJob> jobs;
  running.for_each([&](const Job& job) { jobs.push_back(listing_of(job)); });
  return jobs;
}

std::optional<RunningJob> PoolCore::find_running(const void* address) const {
  std::optional<RunningJob> found;
  running.for_each([&](const Job& job) {
    if (static_cast<const JobIdentity*>(&job) == address) found = listing_of(job);
  });
  return found;
}

// In the order in which jobs move, so that one that moves meanwhile is seen twice, not never.
void PoolCore::list_jobs(std::vector<JobSnapshot>& jobs) {
  // The timer thread needs the locks of these two, so the text is made outside them.
  std::vector<std::pair<Ref<Job>, JobStage>> waiting;
  waiting.reserve(admission.parked() + admission.delayed() +
                  static_cast<std::size_t>(admission.queued()));
  admission.for_each([&](Job& job) {
    const bool is_parked = job.state.is(Phase::parked);
    waiting.emplace_back(Ref<Job>::share(&job), is_parked ? JobStage::parked : JobStage::delayed);
  });
  queue().for_each(
      [&](Job& job) { waiting.emplace_back(Ref<Job>::share(&job), JobStage::queued); });
  for (const auto& [job, stage] : waiting) jobs.push_back(snapshot_of(*job, stage));
  running.for_each_stepwise([&](const Job& job) {
    // A plain function never leaves its thread. For a coroutine, the threads are asked.
    const JobStage stage = job.is_coroutine ? JobStage::suspended : JobStage::running;
    JobSnapshot& seen = jobs.emplace_back(snapshot_of(job, stage));
    seen.info.stop = job.root.stop_reason();
    job.root.for_each_wait(
        [&](WaitInfo wait) { seen.waits.push_back(snapshot_of(std::move(wait))); });
  });
}

}  // namespace bulkhead::detail
