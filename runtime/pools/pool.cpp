// The public face of the pools.

#include "bulkhead/pool.hpp"

#include <thread>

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

constexpr const char* awaits_room = "room in a full pool";

/// Blocks the submitter of a parked job until the job is admitted or has ended.
Status block_until_admitted(Job& job) {
  // Waking this thread costs a worker more than many small jobs do. Behind a long queue, nap while
  // a part of it drains, and there is seldom anyone to wake.
  constexpr std::int64_t long_queue = 4096;
  if (job.pool->due() >= long_queue) std::this_thread::sleep_for(std::chrono::microseconds(100));
  auto wait = job.extras->admitted.wait(awaits_room);
  wait.block();
  if (wait.end() != Status::ok) {
    job.cancel();
    auto last_word = job.extras->admitted.wait(awaits_room);
    last_word.ignore_stop();
    last_word.block();
    static_cast<void>(last_word.end());
  }
  detail::note_acquire(&job.extras->admitted);
  return job.extras->admission;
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
  detail::ManagedPool::wait_idle({&pool, 1}, TimePoint::max());
}

ShutdownReport PoolBase::shutdown(Duration grace) {
  detail::ManagedPool* pool = pool_.get();
  detail::require_outside({&pool, 1}, "shutdown");
  return detail::shut_down({&pool, 1}, grace);
}

detail::PoolCore& Pool::core() const noexcept { return static_cast<detail::PoolCore&>(managed()); }

Ref<Completion> Pool::submit_job(Ref<Job> job, const JobOptions* options) {
  core().prepare(*job, options);
  Ref<Job> future = detail::give_future(*job);
  Ref<Job> parked;
  static_cast<void>(core().submit(*job.leak(), Entry::immediate, &parked));
  if (parked) static_cast<void>(block_until_admitted(*parked));
  return future;
}

Status Pool::post_job(Ref<Job> job, const JobOptions* options) {
  core().prepare(*job, options);
  Ref<Job> parked;
  const Status status = core().submit(*job.leak(), Entry::immediate, &parked);
  return parked ? block_until_admitted(*parked) : status;
}

Task<Ref<Completion>> Pool::admit_job(Ref<Job> job, const JobOptions& options) {
  this_task::throw_if_stopped();
  core().prepare(*job, &options);
  Ref<Job> future = detail::give_future(*job);
  Ref<Job> parked;
  static_cast<void>(core().submit(*job.leak(), Entry::awaited, &parked));
  if (!parked) co_return future;
  std::exception_ptr stop;
  try {
    co_await parked->extras->admitted.wait(awaits_room);
    co_return future;
  } catch (const Stopped&) {
    stop = std::current_exception();
  }
  parked->cancel();
  auto last_word = parked->extras->admitted.wait(awaits_room);
  last_word.ignore_stop();
  co_await last_word;
  parked->abandon();
  std::rethrow_exception(stop);
}

void Pool::run_job(Job& job, const JobOptions& options) {
  detail::require_may_block("run", "co_await bulkhead::on(pool, work), or call the work directly");
  detail::run_borrowed(core(), job, &options, Entry::blocked);
}

Task<> Pool::await_job(Job& job, const JobOptions& options) {
  detail::submit_borrowed(core(), job, &options, Entry::awaited);
  const Status stop = co_await detail::Readiness(job);
  if (stop == Status::ok) co_return;
  job.stop(stop);
  detail::Readiness end(job);
  end.ignore_stop();
  static_cast<void>(co_await end);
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
