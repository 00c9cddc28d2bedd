#include "runtime/pools/submission.hpp"

#include "bulkhead/join.hpp"
#include "bulkhead/when_all.hpp"

namespace bulkhead::detail {

Ref<Job> give_future(Job& job) noexcept {
  job.has_future = true;
  job.pool_owner = job.pool->share();
  job.refs.add_unshared();
  return Ref<Job>::adopt(&job);
}

void submit_borrowed(PoolCore& pool, Job& job, const JobOptions* options, Entry entry) {
  job.is_borrowed = true;
  pool.prepare(job, options);
  job.refs.add_unshared();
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
    job.is_borrowed = true;
    pool.prepare(job, options);
    job.refs.add_unshared();
    if (!is_delayed(job)) return pool.run_unqueued(job, *waiter);
    static_cast<void>(pool.submit(job, entry));  // `block` lends it a place, and this thread too.
  } else {
    submit_borrowed(pool, job, options, entry);
  }
  const Status stop = job.block(Duration::never());
  if (stop == Status::ok) return;
  job.stop(stop);
  Readiness end(job);
  end.ignore_stop();
  end.block();
  static_cast<void>(end.end());
}

void enter_parallel(const char* call, void (*body)(void*), void* argument) {
  const Job* job = current_job();
  if (job == nullptr) {
    throw UsageError(std::string(call) + " must be called inside a job: write runtime.run([&] { " +
                     call + "(...); })");
  }
  PoolCore* compute = job->pool->services().first_compute_pool;
  if (this_thread.serial || this_thread.role != Role::blocking || compute == nullptr) {
    return body(argument);
  }
  const Ref<Job> fork = make_job([=] { body(argument); });
  run_borrowed(*compute, *fork, nullptr, Entry::follow_on);
  // A fork is never refused: if the compute pool would not start it, it runs here.
  if (!fork->has_begun.load(relaxed)) return body(argument);
  fork->take<void>().value();
}

void report_unobserved(const std::exception_ptr& error) noexcept {
  const Scope& scope = *this_thread.scope;
  const Status thrown = status_of(error);
  const bool is_stop = thrown == Status::timed_out || thrown == Status::cancelled;
  if (is_stop && scope.stop_reason() != Status::ok) return;
  const Job& job = *scope.job;
  job.pool->services().report({job.pool->name(), job.name(), Status::failed, error}, scope.context);
}

}  // namespace bulkhead::detail
