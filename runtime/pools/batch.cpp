#include "bulkhead/batch.hpp"

#include <algorithm>

#include "runtime/pools/job_life.hpp"
#include "runtime/pools/pool_core.hpp"
#include "runtime/pools/submission.hpp"

namespace bulkhead::detail {
namespace {

/// Keeps every thread busy, and leaves half of the queue to the pool's other users.
std::size_t default_window(Pool& pool) {
  if (Access::core(pool).kind() == PoolKind::blocking) {
    const BlockingPoolConfig config = static_cast<BlockingPool&>(pool).config();
    return std::max(config.max_threads, config.capacity / 2);
  }
  const CpuPoolConfig config = static_cast<CpuPool&>(pool).config();
  return std::max(config.workers, config.capacity / 2);
}

}  // namespace

void Batch::start(Pool& target, std::vector<Ref<Completion>> jobs, const BatchOptions& options,
                  TimePoint called_at) {
  PoolCore& core = Access::core(target);
  core.services().process.require_current();
  pool = &core;
  pool_owner = core.share();
  context = Ref<const ContextValues>::share(current_context());
  each_.name = options.name;
  each_.deadline = std::min(options.deadline, options.timeout.after(called_at));
  each_.priority = options.priority;
  each_.stop_token = options.stop_token;
  if (options.priority > Priority::low) throw UsageError("priority must be high, normal or low");
  const std::size_t window = options.window != 0 ? options.window : default_window(target);

  size_ = jobs.size();
  for (Ref<Completion>& item : jobs) {
    Job& job = *item->as_job();
    prepare_job(core, job, Entry::batch_item, nullptr);
    job.root.deadline = each_.deadline;
    job.delivery = Delivery::waiter;
    job.pool_owner = core.share();
  }
  // The items of a batch that came before a shutdown are follow-up work.
  const bool is_accepted = core.state() == State::running || core.is_follow_up();
  Combination::start(Rule::settled, std::move(jobs), Duration::never());
  if (!is_accepted) return end_the_rest(Status::rejected);
  // Nobody has the future yet, so an item without options can go the way of a plain job.
  const bool is_plain = each_.name.empty() && each_.deadline == TimePoint::max() &&
                        each_.priority == Priority::normal && !each_.stop_token.stop_possible();
  for (std::size_t i = std::min(window, size_); i > 0; --i) feed(is_plain);
}

void Batch::feed(bool is_plain) noexcept {
  if (fed_.load(relaxed) >= size_) return;
  if (stop_reason() != Status::ok) return end_the_rest(stop_reason());
  const std::size_t index = fed_.fetch_add(1, relaxed);
  if (index >= size_) return;
  Job& job = *input(index).leak()->as_job();
  try {
    if (!is_plain) set_options(job, each_);
  } catch (const std::bad_alloc&) {
    job.root.stop(Status::cancelled);  // It must not run without its deadline.
  }
  // What stops one item as it comes in would stop each of the rest.
  const Status status = submit_job(job);
  if (status == Status::timed_out || status == Status::cancelled) end_the_rest(status);
}

/// They share one error and need no timers, so that a million of them end in time.
void Batch::end_the_rest(Status outcome) noexcept {
  const auto self = Ref<Batch>::share(this);
  Ledger& ledger = pool->environment().ledger;
  ledger.hold();
  std::exception_ptr shared_error;
  for (std::size_t index = fed_.exchange(size_, relaxed); index < size_; ++index) {
    Job& job = *input(index).leak()->as_job();
    if (!shared_error) shared_error = error_for(job, {outcome, Refusal::shutting_down});
    refuse_job(job, outcome, shared_error);
  }
  ledger.close();
}

void Batch::report(Status outcome, const std::exception_ptr& cause) const noexcept {
  if (outcome == Status::ok || outcome == Status::cancelled) return;
  const Environment& owner = pool->environment();
  report_in_context(owner.services().reporter, {owner.name(), name(), outcome, cause},
                    context.get());
}

TimePoint clock_of(Pool& pool) noexcept { return Access::core(pool).timers().now(); }

}  // namespace bulkhead::detail
