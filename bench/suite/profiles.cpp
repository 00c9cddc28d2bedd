// How near a profile comes to the arithmetic, on programs of known shape.

#include <bulkhead/bulkhead.hpp>
#include <cmath>
#include <vector>

#include "bench/suite/suite.hpp"
#include "bench/suite/system.hpp"

namespace suite {
namespace {

/// Does `units` of equal work, each of some hundred microseconds at full size.
struct Burner {
  void operator()(int units = 1) const { burn(units * steps); }
  int steps;
};

void wide_loop(Burner work, int items) {
  bh::parallel_for(0, items, [&](int) { work(); });
}

void tree(Burner work, int depth) {
  work();
  if (depth != 0) bh::join([&] { tree(work, depth - 1); }, [&] { tree(work, depth - 1); });
}

bh::Task<> task_tree(Burner work, int depth) {
  if (depth != 0) co_await bh::when_all(task_tree(work, depth - 1), task_tree(work, depth - 1));
  work();
}

bh::Task<> amdahl(bh::CpuPool& /*pool*/, Burner work) {
  work(19);
  wide_loop(work, 181);
  co_return;
}

bh::Task<> phases(bh::CpuPool& /*pool*/, Burner work) {
  for (int phase = 0; phase < 10; ++phase) {
    work(2);
    wide_loop(work, 16);
  }
  co_return;
}

bh::Task<> one_heavy_item(bh::CpuPool& /*pool*/, Burner work) {
  bh::parallel_for(0, 100, [&](int i) { work(i == 37 ? 25 : 1); });
  co_return;
}

bh::Task<> fork_tree(bh::CpuPool& /*pool*/, Burner work) { co_return tree({4 * work.steps}, 5); }

bh::Task<> await_tree(bh::CpuPool& /*pool*/, Burner work) { return task_tree({4 * work.steps}, 5); }

bh::Task<> job_chains(bh::CpuPool& pool, Burner work) {
  std::vector<bh::Future<void>> chains(8);
  const auto step = [work] { work(8); };
  for (bh::Future<void>& chain : chains) chain = pool.submit(step).then(step).then(step);
  co_await bh::all(std::move(chains));
}

struct KnownShape {
  const char* name;
  bh::Task<> (*program)(bh::CpuPool&, Burner);
  double parallelism;
};

void score_error(Row& row, const KnownShape& shape) {
  bh::Runtime runtime({.cpu = {{.workers = two_workers}}});
  settle();
  const Burner work{row.setup.pick(200'000, 100'000, 100)};
  std::vector<double> found(row.turns());
  for (double& one : found) one = runtime.profile(shape.program(runtime.cpu(), work)).parallelism();
  const double error = std::abs(bench::summarize(found).median / shape.parallelism - 1);
  row.score({.row = "error", .unit = Unit::percent, .ours = 100 * error, .target = under(10)});
}

}  // namespace

void add_profiles(Suite& suite) {
  for (const KnownShape& shape : {KnownShape{"amdahl", amdahl, 200.0 / 20},
                                  {"phases", phases, 18.0 / 3},
                                  {"heavy-item", one_heavy_item, 124.0 / 25},
                                  {"fork-tree", fork_tree, 63.0 / 6},
                                  {"await-tree", await_tree, 63.0 / 6},
                                  {"job-chains", job_chains, 8}}) {
    suite.add(std::string("profile/") + shape.name, [shape](Row& row) { score_error(row, shape); });
  }
}

}  // namespace suite
