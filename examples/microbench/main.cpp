// A small benchmark suite. Build it with:
//   c++ -std=c++20 -O2 main.cpp $(pkg-config --cflags --libs bulkhead-bench)

#include <algorithm>
#include <atomic>
#include <bulkhead/bench.hpp>
#include <cstdint>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

namespace bench = bulkhead::bench;

BULKHEAD_BENCH_COUNT_ALLOCATIONS();

namespace {

std::uint64_t hash(std::uint64_t x) {
  x = (x ^ (x >> 32)) * 0x9e3779b97f4a7c15;
  return x ^ (x >> 29);
}

std::vector<int> ascending(std::int64_t size) {
  std::vector<int> keys(static_cast<std::size_t>(size));
  std::iota(keys.begin(), keys.end(), 0);
  return keys;
}

void hashing(bench::Run& run) {
  std::uint64_t x = 42;
  run.measure("throughput", [&] { bench::keep(hash(x)); }, {.bytes = sizeof x});
  run.measure("latency", bench::chain(x, [](std::uint64_t last) { return hash(last); }));
}

// Sorting uses up its input, so each call gets a newly shuffled one.
void sorting(bench::Run& run, std::int64_t size) {
  std::vector<int> keys = ascending(size);
  std::mt19937 random(1);
  run.measure(bench::with_setup([&] { std::shuffle(keys.begin(), keys.end(), random); },
                                [&] { std::sort(keys.begin(), keys.end()); }),
              {.items = static_cast<double>(size)});
  if (keys != ascending(size)) throw std::runtime_error("the keys are not sorted");
}

void searching(bench::Run& run, std::int64_t size) {
  const std::vector<int> keys = ascending(size);
  const int wanted = keys[keys.size() / 2];
  run.compare({{"linear", [&] { return std::find(keys.begin(), keys.end(), wanted); }},
               {"binary", [&] { return std::lower_bound(keys.begin(), keys.end(), wanted); }}});
}

// The vector grows without a reserve, which the allocation counts show.
void growing(bench::Run& run) {
  run.measure([](bench::Call& call) {
    std::vector<int> keys;
    for (int key = 0; key < 1000; ++key) keys.push_back(key);  // NOLINT(performance-*)
    call.count_rate("keys", 1000);
    return keys;
  });
}

void contending(bench::Run& run, std::int64_t threads) {
  if (threads > std::thread::hardware_concurrency()) run.skip("there are too few CPUs");
  std::atomic<long> shared = 0;
  run.measure(bench::on_threads(static_cast<std::size_t>(threads), [&] { ++shared; }),
              {.items = 1});
}

void serving(bench::Run& run) {
  const std::vector<int> keys = ascending(10'000);
  run.measure_latency([&] { return std::accumulate(keys.begin(), keys.end(), 0L); },
                      {.rate = 20'000});
}

}  // namespace

int main(int argc, char** argv) {
  bench::Suite suite;
  suite.add("hash", hashing);
  suite.sweep("sort", bench::powers(100, 10'000, 10), sorting);
  suite.fit("sort");
  suite.sweep("search", {8, 128, 2048}, searching);
  suite.add("grow", growing);
  suite.sweep("contend", {1, 2, 4}, contending);
  suite.add("serve", serving);
  return suite.main(argc, argv);
}
