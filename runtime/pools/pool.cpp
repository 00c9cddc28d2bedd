// The public face of the pools.

#include "bulkhead/pool.hpp"

#include <thread>

#include "bulkhead/detail/base/float_mode.hpp"
#include "bulkhead/sleep.hpp"
#include "bulkhead/this_task.hpp"
#include "runtime/pools/compute_pool.hpp"
#include "runtime/pools/elastic_pool.hpp"
#include "runtime/pools/shutdown.hpp"
#include "runtime/pools/submission.hpp"

namespace bulkhead {

using detail::Completion;
using detail::Entry;
using detail::Job;
using detail::Ref;

namespace {

/// Blocks the submitter of a parked job until the job is in, or has ended.
Status block_for_room(detail::Ticket& ticket, const detail::Admission& admission) {
  // Waking this thread costs a worker more than many small jobs do. Behind a long queue, nap while
  // a part of it drains, and there is seldom anyone to wake.
  constexpr std::int64_t long_queue = 4096;
  if (admission.queued() >= long_queue) std::this_thread::sleep_for(std::chrono::microseconds(100));
  static_cast<void>(ticket.block_for_outcome());
  return ticket.status;
}

}  // namespace

std::string_view PoolBase::name() const noexcept { return pool_->name(); }
State PoolBase::state() const noexcept { return pool_->state(); }

Stats PoolBase::stats() const {
  pool_->services().process.require_current();
  return pool_->stats();
}

std::vector<RunningJob> PoolBase::running_jobs() const {
  pool_->services().process.require_current();
  return pool_->running_jobs();
}

void PoolBase::wait_idle() {
  detail::ManagedPool* pool = pool_.get();
  detail::require_outside({&pool, 1}, "wait_idle");
  {
    const detail::ProfilePause blocked;
    detail::ManagedPool::wait_idle({&pool, 1}, TimePoint::max());
  }
  detail::profile_point(detail::AtPoint::follow, &pool->ledger);
}

ShutdownReport PoolBase::shutdown(Duration grace) {
  detail::ManagedPool* pool = pool_.get();
  detail::require_outside({&pool, 1}, "shutdown");
  return detail::shut_down({&pool, 1}, grace);
}

detail::PoolCore& Pool::core() const noexcept { return static_cast<detail::PoolCore&>(managed()); }

detail::JobPool& Pool::job_pool() const noexcept { return core(); }

Future<void> Pool::submit(UnstartedJob&& job) {
  const JobOptions options{.name = std::string(job.name())};
  return submit(std::move(job), options);
}

Ref<Completion> Pool::submit_job(Ref<Job> job, const JobOptions* options) {
  detail::prepare_job(core(), *job, Entry::direct, options);
  Ref<Job> future = detail::give_future(*job);
  detail::RoomWait wait;
  static_cast<void>(detail::submit_job(*job.leak(), &wait));
  if (wait) static_cast<void>(block_for_room(*wait.ticket, core().admission));
  return future;
}

Status Pool::post_job(Ref<Job> job, const JobOptions* options) {
  detail::prepare_job(core(), *job, Entry::direct, options);
  detail::RoomWait wait;
  const Status status = detail::submit_job(*job.leak(), &wait);
  return wait ? block_for_room(*wait.ticket, core().admission) : status;
}

Task<Ref<Completion>> Pool::admit_job(Ref<Job> job, const JobOptions& options) {
  this_task::throw_if_stopped();
  detail::prepare_job(core(), *job, Entry::admit, &options);
  Ref<Job> future = detail::give_future(*job);
  detail::RoomWait wait;
  static_cast<void>(detail::submit_job(*job.leak(), &wait));
  if (!wait) co_return future;
  static_cast<void>(co_await detail::OutcomeOf(*wait.ticket));
  if (!wait.ticket->was_stopped) co_return future;
  if (future->is_operation()) {
    // It may have got in first, and have a value or an item that must not be lost.
    static_cast<void>(co_await detail::OutcomeOf(*future));
    if (future->status == Status::ok) co_return future;
    std::rethrow_exception(future->error);
  }
  future->abandon();
  std::rethrow_exception(
      detail::this_thread.scope->stop_error(detail::this_thread.scope->stop_reason()));
}

void Pool::run_job(Job& job, const JobOptions& options) {
  detail::require_may_block("run", "co_await bulkhead::on(pool, work), or call the work directly");
  detail::submit_borrowed(core(), job, Entry::run, &options);
  static_cast<void>(job.block_for_outcome());
}

void Pool::submit_awaited(Job& job, const JobOptions& options) {
  detail::submit_borrowed(core(), job, Entry::on, &options);
}

bool CpuPool::is_entered() const noexcept {
  const auto* worker = static_cast<const detail::Worker*>(detail::this_thread.queues);
  return worker != nullptr && detail::this_thread.scope != nullptr &&
         &worker->scheduler() == &static_cast<detail::ComputePool&>(core()).scheduler();
}

void CpuPool::enter_from_outside(void (*body)(void*), void* argument) {
  core().services().process.require_current();
  const Ref<Job> job = detail::make_job([=, mode = detail::FloatMode()] {
    const detail::InFloatMode in_callers(mode);
    body(argument);
  });
  static_cast<detail::ComputePool&>(core()).enter(*job);
  job->take<void>().value();
}

std::size_t CpuPool::worker_count() const noexcept {
  return static_cast<detail::ComputePool&>(core()).scheduler().index_count();
}

CpuPoolConfig CpuPool::config() const { return managed().config<CpuPoolConfig>(); }

void CpuPool::reconfigure(const CpuPoolConfig& config) {
  static_cast<detail::ComputePool&>(core()).reconfigure(config);
}

BlockingPoolConfig BlockingPool::config() const { return managed().config<BlockingPoolConfig>(); }

void BlockingPool::reconfigure(const BlockingPoolConfig& config) {
  static_cast<detail::ElasticPool&>(core()).reconfigure(config);
}

void detail::check_period(Duration period) {
  if (period <= Duration()) throw UsageError("the period of every() must be more than zero");
}

Task<> detail::repeat(Duration period, Cadence cadence, Duration first,
                      std::function<Task<>()> run) {
  for (TimePoint next = first.after(this_task::now());;) {
    co_await sleep_until(next);
    try {
      co_await run();
    } catch (...) {
      report_unobserved(std::current_exception());
    }
    const TimePoint now = this_task::now();
    const bool keeps_phase = cadence == Cadence::fixed_rate && next <= now;
    next = period.after(keeps_phase ? now - (now - next) % period.chrono() : now);
  }
}

}  // namespace bulkhead
