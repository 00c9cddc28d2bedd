// The same contests with ten times the input, and with every number of workers.

#include <bulkhead/plan.hpp>

#include "bench/suite/suite.hpp"

namespace suite {
namespace {

void add_growth(Suite& suite, const std::string& name, std::size_t size,
                std::function<Contest(std::size_t)> make) {
  suite.add("growth/" + name, [size, make = std::move(make)](Row& row) {
    Standings standings;
    for (const std::size_t factor : {1, 10}) {
      Contest contest = make(size * factor);
      contest.sides.resize(1);
      contest.sides.front().name = "bulkhead-x" + std::to_string(factor);
      standings.merge(row.hold(contest));
    }
    if (standings.size() != 2) return;
    const Standing &small = standings.at("bulkhead-x1"), &large = standings.at("bulkhead-x10");
    const double ratio = 10 * small.time.wall_ns / large.time.wall_ns;
    row.score({.ours = large.time.wall_ns,
               .peer = "a tenth",
               .theirs = small.time.wall_ns,
               .ratio = ratio,
               .our_peak_bytes = large.peak_bytes,
               .their_peak_bytes = small.peak_bytes,
               .note = std::to_string(10 * size) + " items; the ratio is per item"});
  });
}

void add_sweep(Suite& suite, const std::string& name, std::int64_t most,
               const std::function<Contest(std::size_t workers)>& make) {
  for (const std::int64_t workers : bench::powers(1, most)) {
    suite.add("workers/" + name + '/' + std::to_string(workers), [=](Row& row) {
      Contest contest = make(static_cast<std::size_t>(workers));
      contest.weigh = false;
      row.score(row.hold(contest), any_peer());
    });
  }
}

}  // namespace

void add_scaling(Suite& suite) {
  const Setup& setup = suite.setup;
  const auto size = [&](std::size_t full) { return setup.pick<std::size_t>(full, full / 10, 100); };
  add_growth(suite, "skynet", size(10'000'000),
             [](std::size_t leaves) { return skynet_contest(two_workers, leaves); });
  add_growth(suite, "sort", size(2'000'000),
             [](std::size_t keys) { return sort_contest(two_workers, keys); });
  add_growth(suite, "post", size(500'000), post_contest);
  add_growth(suite, "sleepers", size(100'000) / setup.pick(1, 2, 1), sleepers_contest);

  if (setup.weighing) return;  // Looking at the machine would add to every side's memory.
  const bh::Plan plan = bh::make_plan(bh::Machine::detect(), {});
  const auto most = std::ssize(plan.pool("cpu").threads);
  const int fib = setup.pick(32, 27, 12), queens = setup.pick(12, 11, 8);
  const std::size_t items = size(20'000'000), keys = size(3'000'000);
  add_sweep(suite, "fib", most, [=](std::size_t workers) { return fib_contest(workers, fib); });
  add_sweep(suite, "queens", most,
            [=](std::size_t workers) { return queens_contest(workers, queens); });
  add_sweep(suite, "reduce", most,
            [=](std::size_t workers) { return skewed_reduce_contest(workers, items); });
  add_sweep(suite, "sort", most, [=](std::size_t workers) { return sort_contest(workers, keys); });
}

}  // namespace suite
