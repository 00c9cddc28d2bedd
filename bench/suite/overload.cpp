// A pool that is offered ten times what it can do.

#include <atomic>
#include <bulkhead/bulkhead.hpp>
#include <thread>

#include "bench/suite/suite.hpp"
#include "bench/suite/system.hpp"

namespace suite {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr auto time_limit = 50ms;

/// About a millisecond of work.
void compute() { burn(300'000); }

/// Jobs a second, when there is always one to start and none to turn away.
double peak_rate(std::size_t jobs) {
  bh::Runtime runtime({.cpu = {{.workers = two_workers}}});
  settle();
  const Clock::time_point start = Clock::now();
  for (std::size_t i = 0; i < jobs; ++i) {
    require(runtime.cpu().post(compute) == bh::Status::ok, "a job was refused");
  }
  runtime.cpu().wait_idle();
  return static_cast<double>(jobs) / Seconds(Clock::now() - start).count();
}

enum class Shape : bool { computes, waits_first };

void post_request(bh::CpuPool& pool, Shape shape, std::atomic<std::size_t>& in_time) {
  const auto finish = [&in_time, due = Clock::now() + time_limit] {
    compute();
    if (Clock::now() <= due) ++in_time;
  };
  const auto wait_and_finish = [finish]() -> bh::Task<> {
    co_await bh::sleep_for(1ms);
    finish();
  };
  const bh::JobOptions options{.timeout = time_limit};
  static_cast<void>(shape == Shape::computes ? pool.post(finish, options)
                                             : pool.post(wait_and_finish, options));
}

struct Outcome {
  double in_time_per_second;
  double memory_growth;  ///< Over the last three quarters of the run.
};

Outcome offer(const bh::CpuPoolConfig& pool, Shape shape, double rate, Seconds length) {
  std::atomic<std::size_t> in_time = 0;
  bh::Runtime runtime({.cpu = {pool}, .on_error = [](const bh::ErrorReport&) {}});
  settle();
  std::size_t offered = 0;
  std::optional<double> early_memory;
  const Clock::time_point start = Clock::now();
  Seconds elapsed{};
  // In bursts, because a sender that spun would take a core from the workers.
  while (elapsed < length) {
    std::this_thread::sleep_for(1ms);
    elapsed = Clock::now() - start;
    for (; static_cast<double>(offered) < rate * elapsed.count(); ++offered) {
      post_request(runtime.cpu(), shape, in_time);
    }
    if (!early_memory && elapsed >= length / 4) early_memory = resident_bytes();
  }
  const Outcome outcome{static_cast<double>(in_time) / Seconds(Clock::now() - start).count(),
                        resident_bytes() - early_memory.value_or(0)};

  runtime.cpu().wait_idle();
  const bh::Stats stats = runtime.cpu().stats();
  require(stats.ok + stats.rejected + stats.timed_out == offered && stats.ok >= in_time,
          "the pool's counters do not account for the jobs");
  return outcome;
}

void add_policy(Suite& suite, const std::string& name, const bh::CpuPoolConfig& pool,
                Shape shape = Shape::computes) {
  suite.add("overload/" + name, [pool, shape](Row& row) {
    std::vector<double> peaks, rates, growths;
    for (std::size_t turn = 0; turn < row.turns(); ++turn) {
      peaks.push_back(peak_rate(row.setup.pick<std::size_t>(400, 100, 4)));
      const Outcome outcome =
          offer(pool, shape, 10 * peaks.back(), row.setup.pick(1000ms, 300ms, 10ms));
      rates.push_back(outcome.in_time_per_second);
      growths.push_back(outcome.memory_growth);
    }
    row.score({.row = "in-time",
               .unit = Unit::per_second,
               .ours = bench::summarize(rates).median,
               .peer = "peak rate",
               .theirs = bench::summarize(peaks).median,
               .target = at_least(0.85)});
    // The worst turn, since later ones can reuse what the first made the allocator keep.
    row.score({.row = "memory-growth",
               .unit = Unit::bytes,
               .ours = bench::summarize(growths).max,
               .target = under(1e6)});
  });
}

}  // namespace

void add_overload(Suite& suite) {
  add_policy(suite, "bounded",
             {.workers = two_workers, .capacity = 32, .when_full = bh::WhenFull::reject});
  add_policy(suite, "max_wait", {.workers = two_workers, .max_wait = time_limit / 2});
  add_policy(suite, "defaults", {.workers = two_workers});
  add_policy(suite, "waits-first", {.workers = two_workers}, Shape::waits_first);
}

}  // namespace suite
