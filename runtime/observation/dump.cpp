#include "runtime/observation/dump.hpp"

#include <algorithm>
#include <unordered_map>

#include "runtime/observation/kernel_view.hpp"

namespace bulkhead::detail {
namespace {

ThreadInfo info_of(const ThreadSnapshot& seen, Pools pools) {
  ThreadInfo thread;
  thread.id = seen.id;
  thread.name = seen.name;
  thread.cpu_time = seen.cpu_time;
  if (std::ranges::find(pools, seen.pool, &ManagedPool::name) != pools.end()) {
    thread.pool = seen.pool;
  }
  if (seen.doing == ThreadSnapshot::joining) thread.activity = Activity::joining;
  if (seen.doing == ThreadSnapshot::working) {
    KernelView kernel(seen.id);
    thread.activity = kernel.is_asleep ? Activity::blocked : Activity::computing;
    thread.blocked_in = std::move(kernel.function);
  }
  return thread;
}

/// A thread that ran out of work just before the kernel was asked is asleep, but not blocked.
void clear_those_that_rested(std::vector<ThreadInfo>& threads,
                             const std::vector<ThreadSnapshot>& before,
                             const std::vector<ThreadSnapshot>& after) {
  std::unordered_map<int, std::uint64_t> rests;
  for (const ThreadSnapshot& seen : after) rests[seen.id] = seen.rests;
  for (std::size_t i = 0; i < threads.size(); ++i) {
    if (threads[i].activity != Activity::blocked || rests[before[i].id] == before[i].rests)
      continue;
    threads[i].activity = Activity::idle;
    threads[i].blocked_in.clear();
  }
}

}  // namespace

Dump take_dump(const Services& services, Pools pools) {
  Dump dump;
  const std::vector<ThreadSnapshot> threads = services.placer.registry().snapshots();
  for (const ThreadSnapshot& seen : threads) dump.threads.push_back(info_of(seen, pools));
  clear_those_that_rested(dump.threads, threads, services.placer.registry().snapshots());

  std::vector<JobSnapshot> jobs;
  for (ManagedPool* pool : pools) pool->list_jobs(jobs);
  std::unordered_map<const void*, JobSnapshot*> latest;
  for (JobSnapshot& job : jobs) latest[job.address] = &job;

  std::vector<JobSnapshot*> by_age;
  by_age.reserve(latest.size());
  for (const auto& [address, job] : latest) by_age.push_back(job);
  std::ranges::sort(by_age, {}, [](JobSnapshot* job) { return std::pair(-job->info.age, job); });
  std::uint64_t id = 0;
  for (JobSnapshot* job : by_age) job->info.id = ++id;

  for (std::size_t i = 0; i < threads.size(); ++i) {
    const auto found = latest.find(threads[i].job);
    if (dump.threads[i].activity == Activity::idle || found == latest.end()) continue;
    JobInfo& job = found->second->info;
    // Otherwise the thread's job has ended, and this is a new one at its address.
    if (job.stage < JobStage::running || job.pool != threads[i].pool) continue;
    job.stage = JobStage::running;
    dump.threads[i].job = job.id;
  }

  dump.jobs.reserve(by_age.size());
  for (JobSnapshot* seen : by_age) {
    JobInfo& job = dump.jobs.emplace_back(std::move(seen->info));
    std::ranges::sort(job.waits_on);
    job.waits_on.erase(std::unique(job.waits_on.begin(), job.waits_on.end()), job.waits_on.end());
  }
  return dump;
}

}  // namespace bulkhead::detail
