#include "runtime/observation/dump.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "runtime/observation/kernel_view.hpp"
#include "runtime/observation/wait_graph.hpp"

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

/// Each job once, the oldest first. Those that are on one of `threads` are `running`.
std::vector<JobSnapshot> list_jobs(Pools pools, const std::vector<ThreadSnapshot>& threads) {
  std::vector<JobSnapshot> listed;
  for (ManagedPool* pool : pools) pool->list_jobs(listed);
  std::unordered_map<const void*, JobSnapshot*> latest;
  for (JobSnapshot& job : listed) latest[job.address] = &job;
  for (JobSnapshot& job : listed) {
    for (WaitSnapshot& wait : job.waits) {
      if (const auto found = latest.find(wait.awaited); found != latest.end())
        wait.holder = found->second->mark;
    }
  }
  for (const ThreadSnapshot& thread : threads) {
    const auto found = latest.find(thread.job);
    if (found == latest.end()) continue;
    JobInfo& job = found->second->info;
    // Otherwise the thread's job has ended, and this is a new one at its address.
    if (job.stage == JobStage::suspended && job.pool == thread.pool) job.stage = JobStage::running;
  }

  std::vector<JobSnapshot*> by_age;
  by_age.reserve(latest.size());
  for (const auto& [address, job] : latest) by_age.push_back(job);
  std::ranges::sort(by_age, {}, [](JobSnapshot* job) { return std::pair(job->submitted_at, job); });
  std::vector<JobSnapshot> jobs;
  jobs.reserve(by_age.size());
  for (JobSnapshot* job : by_age) {
    job->info.id = jobs.size() + 1;
    jobs.push_back(std::move(*job));
  }
  return jobs;
}

void note_jobs_of_threads(std::vector<ThreadInfo>& threads, const std::vector<ThreadSnapshot>& seen,
                          const std::vector<JobSnapshot>& jobs) {
  for (const JobSnapshot& job : jobs) {
    if (job.info.stage != JobStage::running) continue;
    for (std::size_t i = 0; i < threads.size(); ++i) {
      const bool runs_it = seen[i].job == job.address && seen[i].pool == job.info.pool;
      if (runs_it && threads[i].activity != Activity::idle) threads[i].job = job.info.id;
    }
  }
}

/// The ids of jobs, by their marks.
using Ids = std::unordered_map<WaitGraph::Mark, std::uint64_t>;

void add_waits(JobInfo& job, std::vector<WaitSnapshot>& waits, const Ids& ids) {
  std::vector<AwaitInfo> all;
  for (WaitSnapshot& wait : waits) {
    const auto holder = ids.find(wait.holder);
    all.push_back(
        {std::move(wait.what), holder != ids.end() ? holder->second : 0, chain_of(wait.frames)});
  }
  const auto key = [](const AwaitInfo& await) {
    return std::tie(await.what, await.holder, await.chain);
  };
  std::ranges::sort(all, {}, key);
  for (AwaitInfo& await : all) {
    if (job.waits_on.empty() || job.waits_on.back() != await.what)
      job.waits_on.push_back(await.what);
    if (!job.awaits.empty() && key(job.awaits.back()) == key(await)) {
      ++job.awaits.back().count;
    } else {
      job.awaits.push_back(std::move(await));
    }
  }
}

std::vector<std::vector<std::uint64_t>> find_cycles(const ThreadRegistry& threads, Pools pools,
                                                    const std::vector<JobSnapshot>& jobs,
                                                    const Ids& ids) {
  WaitGraph graph(jobs);
  if (graph.cycles().empty()) return {};
  graph.keep_those_in(WaitGraph(list_jobs(pools, threads.snapshots())));
  std::vector<std::vector<std::uint64_t>> cycles;
  for (const std::vector<WaitGraph::Mark>& marks : graph.cycles()) {
    std::vector<std::uint64_t>& cycle = cycles.emplace_back();
    for (const WaitGraph::Mark mark : marks) cycle.push_back(ids.at(mark));
    std::ranges::rotate(cycle, std::ranges::min_element(cycle));
  }
  std::ranges::sort(cycles);
  return cycles;
}

}  // namespace

Dump take_dump(const Services& services, Pools pools) {
  Dump dump;
  const ThreadRegistry& registry = services.placer.registry();
  const std::vector<ThreadSnapshot> threads = registry.snapshots();
  for (const ThreadSnapshot& seen : threads) dump.threads.push_back(info_of(seen, pools));
  clear_those_that_rested(dump.threads, threads, registry.snapshots());

  std::vector<JobSnapshot> jobs = list_jobs(pools, threads);
  note_jobs_of_threads(dump.threads, threads, jobs);
  Ids ids;
  const std::chrono::nanoseconds now = services.timers.stamp();
  for (JobSnapshot& job : jobs) {
    ids[job.mark] = job.info.id;
    job.info.age = std::max(now, job.submitted_at) - job.submitted_at;
  }
  dump.cycles = find_cycles(registry, pools, jobs, ids);

  dump.jobs.reserve(jobs.size());
  for (JobSnapshot& job : jobs)
    add_waits(dump.jobs.emplace_back(std::move(job.info)), job.waits, ids);
  return dump;
}

}  // namespace bulkhead::detail
