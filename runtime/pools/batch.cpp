#include "bulkhead/batch.hpp"

#include <algorithm>

#include "runtime/jobs/in_place.hpp"
#include "runtime/pools/submission.hpp"

namespace bulkhead::detail {
namespace {

/// Keeps every thread busy, and leaves half of the queue to the pool's other users.
std::size_t default_window(Pool& pool) {
  if (Access::core(pool).may_block()) {
    const BlockingPoolConfig config = static_cast<BlockingPool&>(pool).config();
    return std::max(config.max_threads, config.capacity / 2);
  }
  const CpuPoolConfig config = static_cast<CpuPool&>(pool).config();
  return std::max(config.workers, config.capacity / 2);
}

}  // namespace

void Batch::start(Pool& target, std::vector<Ref<Job>> jobs, const BatchOptions& options) {
  pool = &Access::core(target);
  pool->services().process.require_current();
  pool_owner = pool->share();
  context = decltype(context)::share(current_context());
  name_ = options.name;
  const JobOptions each{
      .name = options.name,
      .deadline = std::min(options.deadline, options.timeout.after(pool->services().timers.now())),
      .priority = options.priority,
      .stop_token = options.stop_token,
  };
  const std::size_t window = options.window != 0 ? options.window : default_window(target);

  items_.resize(jobs.size());
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    Job& job = *jobs[i];
    pool->prepare(job, &each);
    // Like a continuation, an item can be cancelled, or lent a place, before it is submitted.
    job.extras->step = std::make_unique<StepLink>();
    job.is_step = true;
    Item& item = items_[i];
    item.run = &on_item_end;
    item.home = in_place();
    item.batch = this;
    item.job = give_future(job);
    static_cast<void>(job.slot.attach(item));
  }
  jobs.clear();

  accepted_ = pool->state() == State::running || pool->is_follow_up();
  unfinished_.store(items_.size() + 1, relaxed);
  retain();
  for (std::size_t i = std::min(window, items_.size()); i > 0; --i) feed();
  count_down();
}

void Batch::feed() noexcept {
  const std::size_t index = fed_.fetch_add(1, relaxed);
  if (index >= items_.size()) return;
  Job& job = *items_[index].job;
  try {
    pool->arm_stops(job);
  } catch (const std::bad_alloc&) {
    job.root.stop(Status::cancelled);  // It must not run without its deadline.
  }
  job.retain();
  // The items of a batch that came before a shutdown are follow-up work. The others are refused.
  static_cast<void>(pool->submit(job, accepted_ ? Entry::follow_on : Entry::awaited));
}

void Batch::on_item_end(Runnable& runnable) noexcept {
  Batch& batch = *static_cast<Item&>(runnable).batch;
  batch.feed();
  batch.count_down();
}

void Batch::count_down() noexcept {
  if (!is_last_out(unfinished_)) return;
  std::exception_ptr failure;
  try {
    gather();
  } catch (...) {
    failure = std::current_exception();
  }
  const Status outcome = failure ? Status::failed : Status::ok;
  if (slot.claim()) publish(outcome, std::move(failure));
  drop();
}

// In order, so that a waiter that runs items in place meets each once it is fed.
Ref<Completion> Batch::input(std::size_t index) noexcept {
  if (index >= items_.size()) return {};
  return items_[index].job;
}

// The items are stopped after this, one by one, and the end of one must not start another.
void Batch::stop(Status reason) noexcept {
  for (std::size_t i = fed_.load(relaxed); i < items_.size(); ++i) items_[i].job->stop(reason);
}

void Batch::report(Status outcome, const std::exception_ptr& cause) const noexcept {
  if (outcome == Status::ok || outcome == Status::cancelled) return;
  report_in_context(pool->services().reporter, {pool->name(), name_, outcome, cause},
                    context.get());
}

}  // namespace bulkhead::detail
