#include "bulkhead/detail/observation/pool_sampler.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "bulkhead/pool.hpp"
#include "runtime/base/cpu_clock.hpp"
#include "runtime/base/stopwatch_clock.hpp"
#include "runtime/observation/kernel_view.hpp"
#include "runtime/pools/compute_pool.hpp"
#include "runtime/threads/library_threads.hpp"

namespace bulkhead::detail {
namespace {

using WorkerState = WorkerSample::State;

// These bound the cost of a sample.
constexpr std::size_t most_own_threads = 16;
constexpr std::uint64_t most_active_per_worker = 8;

bool has_work(const WorkerSample& worker) { return worker.state >= WorkerState::computing; }

std::vector<ThreadSnapshot> threads_of(const ComputePool& pool) {
  std::vector<ThreadSnapshot> threads = pool.services().placer.registry().snapshots();
  std::erase_if(threads, [&](const ThreadSnapshot& thread) { return thread.pool != pool.name(); });
  return threads;
}

WorkerSample sample_of(const ThreadSnapshot& seen, std::chrono::nanoseconds now) {
  const KernelView kernel(seen.id);
  const std::optional<SchedulerTimes> times = scheduler_times(seen.id);
  WorkerState state = kernel.is_asleep ? WorkerState::idle : WorkerState::searching;
  if (seen.doing == ThreadSnapshot::working) {
    state = !kernel.is_asleep              ? WorkerState::computing
            : is_waiting_for_lock(seen.id) ? WorkerState::locked
                                           : WorkerState::blocked;
  }
  return {.thread = seen.id,
          .state = state,
          .is_joining = seen.doing == ThreadSnapshot::joining,
          .rests = seen.rests,
          .turns = seen.turn,
          .job = reinterpret_cast<std::uintptr_t>(seen.job),
          .since_work_began = now - seen.work_began,
          .since_work_ended = now - seen.work_ended,
          .busy = seen.busy,
          .cpu_time = seen.cpu_time,
          .system_time = kernel.system_time,
          .cpu_wait = times ? std::optional(times->waiting) : std::nullopt};
}

/// A worker that ran out of work before the kernel was asked was not blocked when it was seen.
void correct_those_that_rested(std::vector<WorkerSample>& workers, const ComputePool& pool) {
  const auto is_held = [](const WorkerSample& one) { return one.state > WorkerState::computing; };
  if (std::ranges::none_of(workers, is_held)) return;
  for (const ThreadSnapshot& later : threads_of(pool)) {
    const auto worker = std::ranges::find(workers, later.id, &WorkerSample::thread);
    if (worker != workers.end() && is_held(*worker) && worker->rests != later.rests) {
      worker->state = WorkerState::computing;
    }
  }
}

void add_forks(PoolSample& sample, const Scheduler& scheduler) {
  for (std::size_t node = 0; node < scheduler.node_count(); ++node) {
    for (Worker* worker : scheduler.node(node).workers()) {
      sample.last_steal = std::max(sample.last_steal, worker->counters.stole_at.load(relaxed));
      sample.last_join = std::max(sample.last_join, worker->counters.joined_at.load(relaxed));
      const ForkTimer::Totals totals = worker->counters.fork_timer.totals();
      sample.fork_bursts += totals.bursts;
      sample.fork_gaps += totals.gaps;
      if (worker->counters.fork_timer.request()) worker->demand.request();
    }
  }
}

void add_job_ages(std::vector<WorkerSample>& workers, const ComputePool& pool) {
  const auto now = pool.timers().stamp();
  pool.running.for_each([&](const Job& job) {
    const auto address = reinterpret_cast<std::uintptr_t>(static_cast<const JobIdentity*>(&job));
    for (WorkerSample& worker : workers) {
      if (has_work(worker) && worker.job == address) worker.job_age = now - job.submitted_at;
    }
  });
}

std::optional<OwnThreadSample> first_awake(const std::vector<int>& threads) {
  for (const int thread : threads) {
    KernelView kernel(thread);
    if (kernel.is_asleep || kernel.has_ended) continue;
    if (const std::optional<SchedulerTimes> times = scheduler_times(thread)) {
      return OwnThreadSample{thread, std::move(kernel.name), times->running};
    }
  }
  return std::nullopt;
}

}  // namespace

PoolSampler::PoolSampler(CpuPool& pool) : pool_(pool) {
  for (const int thread : thread_ids()) {
    if (own_threads_.size() == most_own_threads) break;
    if (thread == gettid() || LibraryThread::has_id(thread)) continue;
    const std::string name = KernelView(thread).name;
    if (!name.starts_with("bh-admin") && !name.starts_with("iou-")) own_threads_.push_back(thread);
  }
}

PoolSample PoolSampler::sample() const {
  const auto& pool = static_cast<const ComputePool&>(Access::managed(pool_));
  // The quick looks come first: this thread may have taken a worker's CPU, which the others feel.
  const std::vector<ThreadSnapshot> threads = threads_of(pool);
  PoolSample sample;
  sample.time = StopwatchClock::now();
  add_forks(sample, pool.scheduler());
  sample.process_cpu_time = cpu_time_on(CLOCK_PROCESS_CPUTIME_ID);
  for (const ThreadSnapshot& seen : threads) sample.workers.push_back(sample_of(seen, sample.time));
  correct_those_that_rested(sample.workers, pool);

  const Stats stats = pool.stats();
  sample.submitted = stats.submitted;
  sample.finished = stats.ok + stats.failed;
  sample.queued = stats.queued - stats.delayed;
  sample.parked = stats.parked;
  if (std::ranges::none_of(sample.workers, has_work)) {
    sample.own_thread = first_awake(own_threads_);
  } else if (!std::ranges::all_of(sample.workers, has_work) &&
             stats.active <= most_active_per_worker * threads.size()) {
    add_job_ages(sample.workers, pool);
  }
  return sample;
}

}  // namespace bulkhead::detail
