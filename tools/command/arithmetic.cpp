#include "tools/command/arithmetic.hpp"

#include <algorithm>
#include <cmath>

namespace bulkhead::detail::command {

constexpr double headroom = 1.25;  // Threads are sized to be 80% busy.

std::string integer(double number) { return std::to_string(std::llround(number)); }
double round_up(double number) { return std::ceil(number - 1e-6); }

const Histogram& run_times(const Evidence& pool) {
  return pool.runs() > 0 ? pool.timing.run : pool.after.timing.run;
}

std::string load_line(const Evidence& pool) {
  std::string line = "load: " + figure(pool.working()) + " of " + integer(pool.threads()) +
                     " threads busy, " + std::to_string(pool.after.stats.queued) + " queued, " +
                     figure(pool.rate(&Stats::rejected)) + "/s rejected";
  if (pool.timing.wait.count() == 0) return line;
  return line + ", p95 wait " + brief(pool.timing.wait.quantile(0.95));
}

double add_capacity(Lines& arithmetic, const Evidence& pool, double rate) {
  const Seconds wait = pool.seen.tolerable_wait;
  const double capacity = std::clamp(round_up(rate * wait.count()), 1.0, largest_capacity);
  arithmetic.push_back("capacity = " + figure(rate) + " jobs/s served x " + brief(wait) +
                       " tolerable wait = " + integer(capacity));
  return capacity;
}

void add_timeout(Lines& arithmetic, const Evidence& pool, const Histogram& runs) {
  if (runs.count() == 0) return;
  const Seconds wait = pool.seen.tolerable_wait, p99 = runs.quantile(0.99);
  arithmetic.push_back("timeout = " + brief(wait) + " tolerable wait + 2 x " + brief(p99) +
                       " p99 run = " + brief(wait + 2 * p99));
}

double add_thread_ceiling(Lines& arithmetic, const Evidence& pool) {
  const Seconds run = run_times(pool).mean();
  const Seconds compute =
      std::max<Seconds>(pool.cpu_time / std::max(pool.runs(), 1.0), Seconds(1e-6));
  const Seconds wait = std::max<Seconds>(run - compute, {});
  const double ceiling = round_up(pool.cpus() * (1 + wait / compute));
  arithmetic.push_back("most threads = " + figure(pool.cpus()) + " CPUs x (1 + " + brief(wait) +
                       " waiting / " + brief(compute) + " computing) = " + integer(ceiling));
  return ceiling;
}

double add_thread_need(Lines& arithmetic, const Evidence& pool) {
  const Seconds run = run_times(pool).mean();
  const double arrivals = pool.rate(&Stats::submitted);
  const double needed = std::max(round_up(arrivals * run.count() * headroom), 1.0);
  arithmetic.push_back("threads needed = " + figure(arrivals) + " jobs/s offered x " + brief(run) +
                       " each x " + figure(headroom) + " headroom = " + integer(needed));
  return needed;
}

double population(const Evidence& pool, const Histogram& stage) {
  return pool.per_second(Seconds(stage.total).count());
}

Lines size_up(const Evidence& pool) {
  Lines arithmetic;
  if (pool.after.kind == PoolKind::io) {
    arithmetic = {"depth in use = " + figure(pool.per_second(pool.runs())) + " operations/s x " +
                  brief(pool.timing.run.mean()) + " = " +
                  figure(population(pool, pool.timing.run)) + " of " +
                  std::to_string(pool.after.capacity)};
    return arithmetic;
  }
  arithmetic = {load_line(pool)};
  if (pool.after.kind == PoolKind::cpu && pool.is_saturated() && pool.waits_too_long()) {
    arithmetic.emplace_back(
        "the queue looks like a batch's; if each job has a caller waiting, give --tolerable-wait");
  }
  if (pool.runs() == 0) return arithmetic;
  double rate = ratio(pool.threads() * pool.runs(), pool.busy.count());
  if (pool.after.kind == PoolKind::blocking) {
    add_thread_need(arithmetic, pool);
    const double threads = std::min(pool.threads(), add_thread_ceiling(arithmetic, pool));
    rate = ratio(threads, Seconds(pool.timing.run.mean()).count());
  }
  if (rate > 0) add_capacity(arithmetic, pool, rate);
  add_timeout(arithmetic, pool, pool.timing.run);
  return arithmetic;
}

}  // namespace bulkhead::detail::command
