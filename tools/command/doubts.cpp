#include "tools/command/doubts.hpp"

#include "tools/command/arithmetic.hpp"
#include "tools/command/saturation_rules.hpp"
#include "tools/command/scaling_rules.hpp"

namespace bulkhead::detail::command {

std::string doubt_about(const Evidence& pool) {
  const Usage& usage = pool.usage;
  if (usage.samples == 0) {
    return "gave no samples of its workers. Build the program with this release of Bulkhead.";
  }
  if (usage.samples < least_samples) {
    return "was sampled only " + integer(usage.samples) + " times. Watch for longer, with --for.";
  }
  if (!usage.knows_cpu_wait) {
    return "has workers of which the kernel does not say, in /proc, whether they wait for CPUs.";
  }
  if (usage.busy < 0.1 * usage.length) return "";

  if (const double asleep = usage.of_working(usage.locked + usage.blocked); asleep >= 0.1) {
    return "has workers that sleep in " + percent(asleep) +
           " of their work. `bulkhead dump --stacks` shows where.";
  }
  if (has_resumptions_waiting(pool) && !is_batch(pool) && !pool.seen.is_wait_given) {
    return "is fully used, and resumptions wait " + brief(pool.resumption_wait.mean()) +
           ". That is sound for a batch. For a service, give --tolerable-wait.";
  }
  if (waits_for_cpus(pool) && usage.busy_share() >= 0.5) {
    return "has workers that wait for a CPU " + percent(usage.cpu_wait_share()) +
           " of the time, perhaps behind each other or other threads of the process. `bulkhead "
           "topo` shows where they run.";
  }
  if (pool.serves_events()) return "";

  const double lost = usage.lost_to(IdleCause::serial) + usage.lost_to(IdleCause::imbalance) +
                      usage.lost_to(IdleCause::unexplained);
  if (lost >= notable_share && !fills_its_cpus(pool)) {
    return "leaves " + percent(lost) +
           " of its workers' time idle while jobs run. That is sound under a light load. For a "
           "batch, too few jobs are ready at once.";
  }
  if (const double in_kernel = usage.system_share();
      in_kernel >= 0.3 && usage.busy_share() >= 0.5) {
    return "spends " + percent(in_kernel) +
           " of its CPU time in the kernel, on system calls, page faults or locks. A profiler "
           "shows which.";
  }
  if (usage.width < 2 && usage.busy_share() >= 0.5) {
    return "runs one worker at a time, which shows nothing of how its work would scale.";
  }
  return "";
}

}  // namespace bulkhead::detail::command
