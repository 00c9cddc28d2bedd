// What single operations cost, in cycles, and timers by the million.

#include <atomic>
#include <latch>
#include <thread>

#include "bench/suite/teams.hpp"

namespace suite {
namespace {

/// `operate(team, count)` does the operation `count` times, and returns how many went right.
template <class Operate>
void add_cost(Suite& suite, const std::string& name, std::size_t workers, std::size_t count,
              const std::string& what, Operate operate) {
  suite.add("cost/" + name, [=](Row& row) {
    const auto repeats = row.setup.pick<std::size_t>(count, count / 4, 10);
    Contest contest{.sides = {}, .expected = repeats, .repeats = repeats, .weigh = false};
    add_side<Bulkhead>(contest.sides, workers, operate);
    score_cycles(row, row.hold(contest), what);
  });
}

Answer one() {
  Answer value = 1;
  bench::keep(value);
  return value;
}

Answer forks(Bulkhead& team, std::size_t count) {
  return team.enter([&] {
    Answer sum = 0;
    for (std::size_t i = 0; i < count; ++i) {
      sum += Bulkhead::both([] { return one(); }, [] { return one(); });
    }
    return sum / 2;
  });
}

Answer steals(Bulkhead& team, std::size_t count) {
  return team.enter([&] {
    Answer stolen = 0;
    for (std::size_t i = 0; i < count; ++i) {
      std::atomic<bool> taken = false;
      const auto [forker, thief] = bh::join(
          [&] {
            while (!taken.load(std::memory_order_relaxed)) {
            }
            return std::this_thread::get_id();
          },
          [&] {
            taken.store(true, std::memory_order_relaxed);
            return std::this_thread::get_id();
          });
      stolen += forker != thief;
    }
    return stolen;
  });
}

bh::Task<Answer> one_task() { co_return one(); }

bh::Task<Answer> awaits(std::size_t count) {
  Answer sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += co_await one_task();
  co_return sum;
}

bh::Task<Answer> coroutine_forks(std::size_t count) {
  Answer sum = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const auto [first, second] = co_await bh::when_all(one_task(), one_task());
    sum += first + second;
  }
  co_return sum / 2;
}

Answer submits(Bulkhead& team, std::size_t count) {
  std::vector<bh::Future<Answer>> futures;
  futures.reserve(count);
  for (std::size_t i = 0; i < count; ++i) futures.push_back(team.cpu.submit([] { return one(); }));
  Answer sum = 0;
  for (bh::Future<Answer>& future : futures) sum += future.get();
  return sum;
}

Answer round_trips(Bulkhead& team, std::size_t count) {
  Answer sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += team.cpu.submit([] { return one(); }).get();
  return sum;
}

/// All on one worker, which submits the jobs and then runs them: nothing crosses between cores.
Answer own_jobs(Bulkhead& team, std::size_t count) {
  constexpr std::size_t batch = 256;
  const bh::JobOptions options{.name = "counted"};
  Answer sum = 0;
  std::function<void(std::size_t)> post_batch = [&](std::size_t left) {
    const std::size_t now = std::min(left, batch);
    for (std::size_t i = 0; i < now; ++i) {
      static_cast<void>(team.cpu.post([&sum] { sum += one(); }, options));
    }
    if (left != now) static_cast<void>(team.cpu.post([&, left, now] { post_batch(left - now); }));
  };
  team.cpu.run([&] { post_batch(count); });
  team.cpu.wait_idle();
  return sum;
}

/// Between one hour and two, so that timers fall all over the queue and none fires.
bh::Duration far_off(std::size_t i) {
  return 1h + std::chrono::microseconds(mix(i) % 3'600'000'000);
}

/// Coroutines that sleep until they are woken, in a pool that has no other lasting job.
class Sleepers {
 public:
  Sleepers(bh::CpuPool& pool, std::size_t count)
      : pool_(pool),
        asleep_(static_cast<std::ptrdiff_t>(count)),
        job_(pool.submit(sleep_all(count))) {
    asleep_.wait();
  }
  ~Sleepers() { wake(); }

  /// Returns how many sleeps were cancelled.
  Answer wake() {
    if (job_.valid()) {
      job_.cancel();
      static_cast<void>(job_.result());
    }
    pool_.wait_idle();
    return cancelled_;
  }

 private:
  bh::Task<> sleep(bh::Duration length) {
    asleep_.count_down();
    try {
      co_await bh::sleep_for(length);
    } catch (const bh::Cancelled&) {
      ++cancelled_;
    }
  }

  bh::Task<> sleep_all(std::size_t count) {
    std::vector<bh::Task<>> sleeps;
    sleeps.reserve(count);
    for (std::size_t i = 0; i < count; ++i) sleeps.push_back(sleep(far_off(i)));
    co_await bh::when_all(std::move(sleeps));
  }

  bh::CpuPool& pool_;
  std::latch asleep_;
  std::atomic<Answer> cancelled_ = 0;
  bh::Future<void> job_;
};

bh::Task<Answer> timeouts(std::size_t count) {
  Answer sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += co_await bh::with_timeout(far_off(~i), one_task());
  co_return sum;
}

/// A timeout that is armed and then withdrawn, among many pending timers and among few.
void arm_and_cancel(Row& row) {
  const auto repeats = row.setup.pick<std::size_t>(200'000, 50'000, 100);
  Bulkhead crowded(two_workers), sparse(two_workers);
  const Sleepers many(crowded.cpu, row.setup.pick<std::size_t>(1'000'000, 100'000, 1000));
  const Sleepers few(sparse.cpu, 10);
  const Contest contest{
      .sides = {{"bulkhead", [&](std::size_t count) { return crowded.cpu.run(timeouts(count)); }},
                {"ten-pending",
                 [&](std::size_t count) { return sparse.cpu.run(timeouts(count)); }}},
      .expected = repeats,
      .repeats = repeats,
      .weigh = false};
  row.score(row.hold(contest), {"ten-pending"});
}

}  // namespace

void score_cycles(Row& row, const Standings& standings, const std::string& what) {
  for (const auto& [side, standing] : standings) {
    const std::string_view source = bench::to_string(standing.time.cycle_source);
    row.score({.unit = Unit::cycles,
               .ours = standing.time.cycles,
               .note = std::string(source) + "; " + what});
  }
}

Contest sleepers_contest(std::size_t sleepers) {
  Contest contest{.sides = {}, .expected = sleepers, .items = static_cast<double>(sleepers)};
  add_side<Bulkhead>(contest.sides, two_workers, [sleepers](Bulkhead& team, std::size_t) {
    return Sleepers(team.cpu, sleepers).wake();
  });
  return contest;
}

void add_costs(Suite& suite) {
  const auto in_a_job = [](bh::Task<Answer> (*task)(std::size_t)) {
    return [task](Bulkhead& team, std::size_t count) { return team.cpu.run(task(count)); };
  };
  add_cost(suite, "fork", 1, 4'000'000, "a join that is not stolen", forks);
  add_cost(suite, "steal", two_workers, 20'000, "fork, steal and join", steals);
  add_cost(suite, "await", 1, 2'000'000, "make, run and end a Task", in_a_job(awaits));
  add_cost(suite, "when_all", 1, 1'000'000, "of two Tasks", in_a_job(coroutine_forks));
  add_cost(suite, "job", 1, 200'000, "a named job, posted and run by one worker", own_jobs);
  add_cost(suite, "submit", 1, 50'000, "from outside, with its get", submits);
  add_cost(suite, "round-trip", 1, 4000, "submit and get, one at a time", round_trips);
  suite.add("timers/million-pending", arm_and_cancel);
}

}  // namespace suite
