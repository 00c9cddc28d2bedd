// Runs random graphs of work on random runtimes, and checks each against a serial run. Each
// round then plays one of the other scenarios.
//
//     stress [--seconds N] [--only SCENARIO]
//
// Each round has its own seed, which fixes the runtime and the graphs but not the interleaving.
// BULKHEAD_SEED gives the first round's.

#include <getopt.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>
#include <set>
#include <sstream>
#include <thread>

#include "tests/stress/graph.hpp"
#include "tests/stress/scenarios.hpp"

namespace stress {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr unsigned seconds_until_hang = 120;
constexpr std::size_t graphs_per_round = 24;

struct Scenario {
  std::string_view name;
  void (*play)(Random&);
};

constexpr std::string_view graphs_scenario = "graphs";
constexpr std::array scenarios{
    Scenario{"exchanges", play_exchanges}, Scenario{"contention", play_contention},
    Scenario{"crossings", play_crossings}, Scenario{"timed-crossings", play_timed_crossings},
    Scenario{"overload", play_overload},
};

std::atomic<std::uint64_t> round_seed;

void print_error(std::string_view text) {
  std::ignore = write(STDERR_FILENO, text.data(), text.size());
}

}  // namespace

// Also called from signal handlers.
void fail(std::string_view cause) {
  std::array<char, 20> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), round_seed.load()).ptr;
  print_error(cause);
  print_error("\nTo begin with this round, set BULKHEAD_SEED=");
  print_error({digits.data(), end});
  print_error("\n");
  std::signal(SIGABRT, SIG_DFL);
  std::abort();
}

void describe(bh::Runtime& runtime) {
  const bh::CpuPoolConfig first = runtime.cpu().config();
  std::cerr << "Slow round " << round_seed << ": capacity " << first.capacity << ", max_active "
            << first.max_active << ", " << runtime.plan().machine.nodes.size() << " nodes\n";
  for (const bh::PoolMetrics& pool : runtime.metrics().pools) std::cerr << pool << '\n';
  std::cerr << runtime.dump();
}

namespace {

std::uint64_t whole_number(std::string_view name, std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc{} && end == text.end()) return number;
  std::cerr << "error: " << name << " must be a whole number, not negative\n";
  std::exit(2);
}

std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr && *text != '\0' ? whole_number(name, text) : otherwise;
}

void handle_signals() {
  std::signal(SIGALRM, [](int) { fail("the round hangs"); });
  std::signal(SIGABRT, [](int) { fail("the program aborted"); });

  // Makes whichever thread is running yield, at any instruction, and interrupts system calls.
  struct sigaction action = {};
  action.sa_handler = [](int) {
    const int saved = errno;
    sched_yield();
    errno = saved;
  };
  sigaction(SIGPROF, &action, nullptr);
  const itimerval often{.it_interval = {0, 500}, .it_value = {0, 500}};
  setitimer(ITIMER_PROF, &often, nullptr);
}

void allow_many_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

/// From 1 to 64, mostly few.
std::size_t random_workers(Random& random) { return 1 + random() % (2U << random() % 6); }

void on_error(const bh::ErrorReport& report) {
  if (report.status != bh::Status::failed) return;  // Of a future that a stopped step dropped.
  try {
    std::rethrow_exception(report.error);
  } catch (const Planted&) {  // NOLINT(bugprone-empty-catch): second to another failure
  } catch (const std::exception& error) {
    fail(std::string("a job failed: ") + error.what());
  }
}

bh::Config random_config(Random& random) {
  static const std::array machines{
      std::make_shared<const bh::Machine>(bh::Machine::detect()),
      std::make_shared<const bh::Machine>(
          bh::Machine::from_description("pack:2 numa:1 core:2 pu:1")),
      std::make_shared<const bh::Machine>(
          bh::Machine::from_description("pack:4 numa:1 l3:2 core:2 pu:1")),
      std::make_shared<const bh::Machine>(
          bh::Machine::from_description("pack:2 numa:1 l3:3 core:8 pu:1")),
  };
  bh::Config config;
  config.cpu = {{.name = "main",
                 .workers = random_workers(random),
                 .capacity = one_of<std::size_t>(random, {0, 4, 65536, 65536}),
                 .max_active = one_of<std::size_t>(random, {2, 16, 65536, 65536}),
                 .idle_spin = one_of(random, {0us, 5us, 50us})},
                {.name = "side", .workers = 1 + random() % 3}};
  config.io = {{.depth = one_of<std::size_t>(random, {1, 8, 256}),
                .backend = one_of(random, {bh::IoBackend::automatic, bh::IoBackend::fallback})}};
  config.blocking = {
      {.max_threads = 1 + random() % 4, .keep_alive = one_of(random, {1ms, 1000ms})}};
  config.machine = machines[random() % machines.size()];
  config.on_error = on_error;
  config.log = [](std::string_view) {};
  // A stall has the watchdog open files, which would count as a leak while its runtime lives.
  config.watch.stall_after = bh::Duration::never();
  return config;
}

void resize_until_stopped(const std::stop_token& stop, bh::Runtime& runtime, std::uint64_t seed) {
  Random random(seed);
  while (!stop.stop_requested()) {
    bh::CpuPoolConfig cpu = runtime.cpu().config();
    cpu.workers = random_workers(random);
    runtime.cpu().reconfigure(cpu);
    bh::BlockingPoolConfig blocking = runtime.blocking().config();
    blocking.max_threads = 1 + random() % 4;
    runtime.blocking().reconfigure(blocking);
    bh::IoPoolConfig io = runtime.io().config();
    io.threads = 1 + random() % 3;
    io.depth = one_of<std::size_t>(random, {1, 8, 256});
    runtime.io().reconfigure(io);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 4000));
  }
}

void observe_until_stopped(const std::stop_token& stop, bh::Runtime& runtime) {
  for (bool profiles = true; !stop.stop_requested(); profiles = !profiles) {
    runtime.start_trace(64);
    if (profiles) runtime.start_profile();
    std::ostringstream text;
    text << runtime.dump();
    for (const bh::PoolMetrics& pool : runtime.metrics().pools) text << pool;
    std::this_thread::sleep_for(1ms);
    runtime.stop_trace(text);
    if (profiles) text << runtime.stop_profile();
  }
}

std::array<bh::PoolBase*, 4> pools_of(bh::Runtime& runtime) {
  return {&runtime.cpu("main"), &runtime.cpu("side"), &runtime.blocking(), &runtime.io()};
}

void submit_and_check(World& world, std::span<const Step> graphs) {
  std::vector<bh::Future<Value>> futures;
  futures.reserve(graphs.size());
  for (const Step& graph : graphs) futures.push_back(world.runtime.cpu().submit(run(world, graph)));
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    const bh::Result<Value> result = outcome_of(world.runtime, futures[i]);
    require(result.ok(), "a graph failed: " + result.message());
    require(result.value() == run_serially(graphs[i]), "a result differs from the serial run's");
  }
}

/// Jobs that were given up on may still run, and start others in any pool.
void settle(bh::Runtime& runtime) {
  const auto pools = pools_of(runtime);
  for (bh::PoolBase* pool : pools) pool->wait_idle();
  runtime.cpu("main").wait_idle();
  for (const bh::PoolBase* pool : pools) require_at_rest(*pool);
}

struct Totals {
  std::uint64_t rounds = 0;
  std::uint64_t steps = 0;
  std::uint64_t stops = 0;
};

void play_round(bh::Runtime& runtime, Random& random, const DataFile& data, Totals& totals) {
  std::vector<Step> graphs;
  while (graphs.size() < graphs_per_round) graphs.push_back(random_graph(random));
  const bh::Plan plan = runtime.plan();
  std::set<int> nodes;
  for (const bh::ThreadPlan& worker : plan.pool("main").threads) nodes.insert(worker.node);
  World world{runtime, data.path(), {nodes.begin(), nodes.end()}, random() % 2 == 0};
  {
    std::jthread resizer;
    if (world.is_resizing)
      resizer = std::jthread(resize_until_stopped, std::ref(runtime), random());
    std::jthread observer;
    if (random() % 3 == 0) observer = std::jthread(observe_until_stopped, std::ref(runtime));
    const std::span<const Step> all = graphs;
    const std::jthread second([&] { submit_and_check(world, all.first(all.size() / 2)); });
    submit_and_check(world, all.subspan(all.size() / 2));
  }
  settle(runtime);
  require(world.posts_not_run == 0, "an admitted job never ran, or ran twice");
  require(world.live_frames == 0, "a coroutine was left suspended");
  totals.steps += world.steps;
  totals.stops += world.stops;
}

/// Caches fill and empty, so growth is the least use late in the run over the most use early on.
class MemoryWatch {
 public:
  void sample(double progress) {
    std::int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    const struct mallinfo2 heap = mallinfo2();
    const std::array now{static_cast<std::int64_t>(heap.uordblks + heap.hblkhd),
                         pages * getpagesize()};
    for (std::size_t i = 0; i < now.size(); ++i) {
      if (progress < 0.3 || early_[i] == 0) early_[i] = std::max(early_[i], now[i]);
      late_[i] = progress < 0.7 ? now[i] : std::min(late_[i], now[i]);
    }
  }

  void check() const {
    if (IS_SANITIZED) {
      std::cout << "Memory growth is not checked: the sanitizer has its own allocator.\n";
      return;
    }
    std::cout << "Heap " << (early_[0] >> 10) << " KiB early, " << (late_[0] >> 10)
              << " KiB late; resident " << (early_[1] >> 10) << " KiB early, " << (late_[1] >> 10)
              << " KiB late." << '\n'
              << std::flush;
    require(late_[0] - early_[0] < 8 << 20 && late_[1] - early_[1] < 64 << 20, "memory grows");
  }

 private:
  std::array<std::int64_t, 2> early_{};
  std::array<std::int64_t, 2> late_{};
};

void play_on_new_runtime(const bh::Config& config, Random& random, const DataFile& data,
                         Totals& totals) {
  bh::Runtime runtime(config);
  play_round(runtime, random, data, totals);
}

/// Null if `name` is none of them.
const Scenario* scenario_named(std::string_view name) {
  const auto found = std::ranges::find(scenarios, name, &Scenario::name);
  return found != scenarios.end() ? &*found : nullptr;
}

/// `only` is the name of a scenario, or empty for all of them.
void play(std::chrono::duration<double> length, std::string_view only) {
  const std::uint64_t first_seed = from_environment("BULKHEAD_SEED", std::random_device{}());
  const auto patience = seconds_until_hang * from_environment("BULKHEAD_TIME_SCALE", 1);
  std::cout << "To repeat this run, set BULKHEAD_SEED=" << first_seed << '\n' << std::flush;
  const DataFile data;
  const std::ptrdiff_t descriptors = open_descriptors();
  Totals totals;
  MemoryWatch memory;

  // Every fourth round uses the same runtime, where a slow leak can add up.
  Random random(first_seed);
  std::optional<bh::Runtime> lasting(random_config(random));
  const Clock::time_point start = Clock::now();
  for (double progress = 0; progress < 1; progress = (Clock::now() - start) / length) {
    round_seed = first_seed + totals.rounds;
    random.seed(round_seed);
    alarm(static_cast<unsigned>(patience));
    bh::Config config = random_config(random);
    config.watch = {.stall_after = 1ms, .repeat_after = 0s, .on_alert = [](const bh::Alert&) {}};
    const bool plays_graphs = only.empty() || only == graphs_scenario;
    const bool uses_lasting = totals.rounds % 4 == 3;
    if (plays_graphs && uses_lasting) play_round(*lasting, random, data, totals);
    const std::ptrdiff_t before = open_descriptors();
    if (plays_graphs && !uses_lasting) play_on_new_runtime(config, random, data, totals);
    if (const Scenario* scenario =
            only.empty() ? &scenarios[round_seed % scenarios.size()] : scenario_named(only)) {
      random.seed(round_seed);
      scenario->play(random);
    }
    require(open_descriptors() <= before, "a descriptor leaked");
    ++totals.rounds;
    memory.sample(progress);
  }
  lasting.reset();
  require(open_descriptors() == descriptors, "a descriptor leaked");
  std::cout << totals.rounds << " rounds, " << totals.steps << " steps, " << totals.stops
            << " of them stopped and run again.\n";
  memory.check();
}

}  // namespace
}  // namespace stress

int main(int argc, char** argv) {
  const std::array<option, 3> options{{{"seconds", required_argument, nullptr, 's'},
                                       {"only", required_argument, nullptr, 'o'},
                                       {}}};
  std::uint64_t seconds = 5;
  std::string_view only;
  int found = 0;
  while ((found = getopt_long(argc, argv, "", options.data(), nullptr)) == 's' || found == 'o') {
    if (found == 's') seconds = stress::whole_number("--seconds", optarg);
    if (found == 'o') only = optarg;
  }
  const bool is_known =
      only.empty() || only == stress::graphs_scenario || stress::scenario_named(only) != nullptr;
  if (found != -1 || optind != argc || !is_known) {
    std::cerr << "usage: stress [--seconds N] [--only " << stress::graphs_scenario;
    for (const stress::Scenario& scenario : stress::scenarios) std::cerr << '|' << scenario.name;
    std::cerr << "]\n";
    return 2;
  }
  stress::allow_many_descriptors();
  stress::handle_signals();
  stress::play(std::chrono::duration<double>(seconds), only);
}
