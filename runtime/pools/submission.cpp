#include "runtime/pools/submission.hpp"

namespace bulkhead::detail {
namespace {

void prepare_borrowed(PoolCore& pool, Job& job, const JobOptions* options) {
  job.is_borrowed = true;
  pool.prepare(job, options);
  job.refs.add_unshared();
}

}  // namespace

Ref<Job> give_future(Job& job) noexcept {
  job.has_future = true;
  job.pool_owner = job.pool->share();
  job.refs.add_unshared();
  return Ref<Job>::adopt(&job);
}

void submit_borrowed(PoolCore& pool, Job& job, const JobOptions* options, Entry entry) {
  prepare_borrowed(pool, job, options);
  // A waiter in another runtime may be shown in a dump of that one after this one has gone.
  if (const Job* caller = current_job(); caller && &caller->pool->services() != &pool.services()) {
    job.pool_owner = pool.share();
  }
  if (Job* waiter = pool.enclosing_job()) pool.lend(job, *waiter);
  static_cast<void>(pool.submit(job, entry));
}

void run_borrowed(PoolCore& pool, Job& job, const JobOptions* options, Entry entry) {
  if (Job* waiter = pool.enclosing_job();
      waiter != nullptr && waiter == current_job() && this_thread.role == Role::blocking) {
    // The caller's thread is the pool's own, and may be its only one.
    prepare_borrowed(pool, job, options);
    if (!is_delayed(job)) return pool.run_unqueued(job, *waiter);
    static_cast<void>(pool.submit(job, entry));  // `block` lends it a place, and this thread too.
  } else {
    submit_borrowed(pool, job, options, entry);
  }
  const Status stop = job.block(Duration::never());
  if (stop == Status::ok) return;
  job.stop(stop);
  job.block_past_stop();
}

}  // namespace bulkhead::detail
