#include "tools/admin/sampling.hpp"

#include <algorithm>
#include <random>
#include <set>
#include <sstream>

#include "runtime/base/cpu_clock.hpp"
#include "runtime/base/small_file.hpp"

namespace bulkhead::detail::admin {
namespace {

/// The sampling thread sleeps at least so many times as long as it runs.
constexpr int sleep_per_sample_cost = 20;

std::set<int> cpus_of(const PoolPlan& pool, const Machine& machine) {
  std::set<int> cpus;
  for (const ThreadPlan& thread : pool.threads) cpus.insert(thread.cpus.begin(), thread.cpus.end());
  if (cpus.empty()) {
    for (const Machine::Cpu& cpu : machine.cpus) cpus.insert(cpu.id);
  }
  return cpus;
}

/// `stat` is /proc/stat, which has lines of "cpuN USER NICE SYSTEM IDLE IOWAIT ...", in ticks.
std::optional<std::chrono::nanoseconds> idle_time_of(const std::set<int>& cpus,
                                                     const std::string& stat) {
  std::int64_t ticks = 0;
  for (const int cpu : cpus) {
    const std::size_t line = stat.find("\ncpu" + std::to_string(cpu) + ' ');
    if (line == std::string::npos) return std::nullopt;
    std::istringstream fields(stat.substr(line, stat.find('\n', line + 1) - line));
    fields.imbue(std::locale::classic());
    std::string skipped;
    std::int64_t idle = 0, io_wait = 0;
    fields >> skipped >> skipped >> skipped >> skipped >> idle >> io_wait;
    ticks += idle + io_wait;
  }
  return ticks * kernel_tick();
}

}  // namespace

SampleRuns sample_compute_pools(Runtime& runtime, std::chrono::milliseconds length,
                                const Pause& pause) {
  using std::chrono::milliseconds;
  SampleRuns runs;
  std::vector<PoolSampler> samplers;
  const Plan plan = runtime.plan();
  for (const PoolPlan& pool : plan.pools) {
    if (pool.kind != PoolKind::cpu) continue;
    runs.pools.push_back({pool.name, cpus_of(pool, plan.machine).size(), {}});
    samplers.emplace_back(runtime.cpu(pool.name));
  }

  const auto start = std::chrono::steady_clock::now();
  // At uneven times, so as not to fall into step with periodic work.
  std::minstd_rand random(static_cast<unsigned>(start.time_since_epoch().count()));
  std::uniform_int_distribution<int> jitter(1, 6);
  milliseconds rest{1};
  for (int taken = 0; taken < 2 || std::chrono::steady_clock::now() + rest < start + length;
       ++taken) {
    if (!pause(rest)) break;
    const auto began = cpu_time_on(CLOCK_THREAD_CPUTIME_ID);
    for (std::size_t i = 0; i < samplers.size(); ++i) {
      runs.pools[i].samples.push_back(samplers[i].sample());
    }
    const auto cost = cpu_time_on(CLOCK_THREAD_CPUTIME_ID) - began;
    rest = std::chrono::floor<milliseconds>(sleep_per_sample_cost * cost) +
           milliseconds(jitter(random));
  }
  const std::string stat = read_small_file("/proc/stat");
  for (SampleRun& run : runs.pools) {
    run.cpus_idle_time = idle_time_of(cpus_of(plan.pool(run.pool), plan.machine), stat);
  }
  return runs;
}

}  // namespace bulkhead::detail::admin
