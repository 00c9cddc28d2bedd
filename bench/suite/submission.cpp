// Work that arrives from outside the runtime, and what the runtime does when none does.

#include <atomic>
#include <thread>

#include "bench/suite/latency.hpp"
#include "bench/suite/system.hpp"
#include "bench/suite/teams.hpp"

namespace suite {
namespace {

/// All that a posted job does is to be counted.
class alignas(128) Tally {
 public:
  void expect(std::size_t jobs) {
    expected_ = jobs;
    ran_ = 0;
    complete_ = false;
  }
  void count() {
    if (ran_.fetch_add(1, std::memory_order_relaxed) + 1 != expected_) return;
    complete_ = true;
    complete_.notify_one();
  }
  Answer wait() {
    complete_.wait(false);
    return ran_;
  }

 private:
  std::size_t expected_ = 0;
  std::atomic<std::size_t> ran_ = 0;
  std::atomic<bool> complete_ = false;
};

template <class Team>
void take_turn(Row& row, std::size_t workers, const bench::Load& load, Latencies& latencies) {
  if constexpr (!std::is_same_v<Team, Absent>) {
    Team team(workers);
    settle();
    const auto start = [&](bench::Request request) {
      team.post([request = std::move(request)] { request.done(); });
    };
    const std::string label = Team::name + ('/' + std::to_string(load.seed));
    const bench::Latency turn = row.run.measure_latency(label, start, load);
    require(turn.unfinished == 0, std::string(Team::name) + " did not start every job");
    latencies.add(turn);
  }
}

/// From the moment a job is due to be submitted to its first instruction.
void start_latency(Row& row, std::size_t workers, double rate) {
  Latencies ours, theirs;
  for (std::size_t turn = 1; turn <= row.turns(); ++turn) {
    const bench::Load load{.rate = rate,
                           .time = row.setup.pick(rate < 1000 ? 800ms : 200ms, 100ms, 5ms),
                           .warm_up = row.setup.pick(50ms, 20ms, 0ms),
                           .drain = 60s,
                           .arrivals = bench::Arrivals::even,
                           .seed = turn};
    take_turn<Bulkhead>(row, workers, load, ours);
    take_turn<OneTbbQueue>(row, workers, load, theirs);
  }
  for (const int percent : {50, 99}) {
    const std::optional<double> peers = theirs.percentile(percent);
    row.score({.row = 'p' + std::to_string(percent),
               .ours = ours.percentile(percent),
               .peer = peers ? "onetbb" : "",
               .theirs = peers,
               .target = at_least(1)});
  }
}

void idle(Row& row) {
  bh::Runtime runtime;
  runtime.run([]() -> bh::Task<> { co_await bh::sleep_for(1ms); });
  runtime.blocking().run([] {});
  settle();
  const std::chrono::duration<double> wait = row.setup.pick(3000ms, 500ms, 10ms);
  const auto before = others_cpu_time();
  std::this_thread::sleep_for(wait);
  const double share = std::max(0.0, (others_cpu_time() - before) / wait);
  row.score(
      {.unit = Unit::percent, .ours = 100 * share, .target = under(0.1), .note = "of a core"});
}

}  // namespace

Contest post_contest(std::size_t jobs) {
  const auto post_all = [jobs, shared = std::make_shared<Tally>()](auto& team, std::size_t) {
    Tally& tally = *shared;
    tally.expect(jobs);
    for (std::size_t i = 0; i < jobs; ++i) team.post([&tally] { tally.count(); });
    return tally.wait();
  };
  Contest contest{.sides = {}, .expected = jobs, .items = static_cast<double>(jobs)};
  add_side<Bulkhead>(contest.sides, 1, post_all);
  add_side<OneTbbQueue>(contest.sides, 1, post_all);
  return contest;
}

void add_submission(Suite& suite) {
  suite.add("post", [](Row& row) {
    const auto jobs = row.setup.pick<std::size_t>(1'000'000, 200'000, 1000);
    row.score(row.hold(post_contest(jobs)), {"onetbb"}, at_least(2));
  });
  // The submitter spins, so on two cores only a single worker has a core to itself.
  for (const std::size_t workers : {two_workers, std::size_t{1}}) {
    const std::string suffix = workers == 1 ? "/1-worker" : "/2-workers";
    // 20 us apart, jobs find both runtimes still searching; 4 ms apart, asleep.
    suite.add("start/awake" + suffix, [=](Row& row) { start_latency(row, workers, 50'000); });
    suite.add("start/asleep" + suffix, [=](Row& row) { start_latency(row, workers, 250); });
  }
  suite.add("idle", idle);
}

}  // namespace suite
