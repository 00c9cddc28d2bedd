// Compute work beside stalled reads and sleeping calls: in pools of their own, and in one for all.

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <bulkhead/bulkhead.hpp>
#include <deque>
#include <thread>

#include "bench/suite/latency.hpp"
#include "bench/suite/system.hpp"

namespace suite {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t blocking_threads = 64;

void post(bh::Pool& pool, auto work) {
  require(pool.post(std::move(work)) == bh::Status::ok, "a job was refused");
}

/// Pipes that nobody writes to and calls that sleep, until `release`.
class Stall {
 public:
  explicit Stall(std::size_t reads) {
    for (std::size_t i = 0; i < reads; ++i) {
      std::array<int, 2> ends{};
      checked(pipe2(ends.data(), O_CLOEXEC), "pipe");
      read_ends_.emplace_back(ends[0]);
      write_ends_.emplace_back(ends[1]);
    }
  }

  /// The reads wait in the IO pool, and the sleepers fill the blocking pool and queue for it.
  void load(bh::Runtime& runtime) {
    for (const OwnedFd& pipe : read_ends_) {
      post(runtime.cpu(), [this, &io = runtime.io(), fd = pipe.get()]() -> bh::Task<> {
        std::array<std::byte, 1> byte{};
        const std::size_t got = co_await io.read_some(fd, byte);
        ended_ += got == 0 && released_;
      });
    }
    add_sleepers(runtime.blocking());
  }

  /// Each read and each sleeper takes a thread, as in any pool that knows only one kind of job.
  void load(bh::Pool& shared) {
    for (const OwnedFd& pipe : read_ends_) {
      post(shared, [this, fd = pipe.get()] {
        char byte = 0;
        ended_ += read(fd, &byte, 1) == 0 && released_;
      });
    }
    add_sleepers(shared);
  }

  void release() noexcept {
    released_ = true;
    released_.notify_all();
    write_ends_.clear();
  }

  bool held_until_released() const { return ended_ == read_ends_.size() + sleepers; }

 private:
  static constexpr std::size_t sleepers = 2 * blocking_threads;

  void add_sleepers(bh::Pool& pool) {
    for (std::size_t i = 0; i < sleepers; ++i) {
      post(pool, [this] { released_.wait(false), ++ended_; });
    }
  }

  std::deque<OwnedFd> read_ends_, write_ends_;
  std::atomic<bool> released_ = false;
  std::atomic<std::size_t> ended_ = 0;
};

/// Jobs of about 100 us that each post the next, so that the pool is never short of one.
double jobs_per_second(bh::Pool& pool, std::chrono::milliseconds window) {
  struct Chain {
    void operator()() const {
      if (Clock::now() >= end) return;
      burn(30'000);
      ++*done;
      post(*pool, *this);
    }

    bh::Pool* pool;
    Clock::time_point end;
    std::shared_ptr<std::atomic<std::size_t>> done = std::make_shared<std::atomic<std::size_t>>();
  };
  const Clock::time_point start = Clock::now();
  const Chain chain{&pool, start + window};
  for (std::size_t i = 0; i < 4 * two_workers; ++i) post(pool, chain);
  std::this_thread::sleep_until(chain.end);
  return static_cast<double>(*chain.done) / std::chrono::duration<double>(window).count();
}

struct Condition {
  std::string name;
  std::vector<double> rates{};
  Latencies latencies{};
};

void observe(Row& row, bh::Pool& pool, Condition& condition) {
  settle();
  condition.rates.push_back(jobs_per_second(pool, row.setup.pick(400ms, 100ms, 5ms)));
  settle();
  const auto start = [&](bench::Request request) {
    post(pool, [request = std::move(request)] { request.done(); });
  };
  const std::size_t turn = condition.rates.size();
  const bench::Load load{.rate = 2000,
                         .time = row.setup.pick(500ms, 100ms, 5ms),
                         .warm_up = row.setup.pick(20ms, 20ms, 0ms),
                         .drain = row.setup.pick(200ms, 50ms, 5ms),
                         .seed = turn};
  condition.latencies.add(
      row.run.measure_latency(condition.name + '/' + std::to_string(turn), start, load));
}

/// Makes a runtime, and calls `use(runtime, stall)`, which loads it.
void with_stall(Row& row, const bh::Config& config, auto use) {
  Stall stall(row.setup.pick<std::size_t>(1000, 1000, 20));
  {
    bh::Runtime runtime(config);
    // Ends first, also on a failure, or the runtime would wait for ever.
    const std::unique_ptr<Stall, decltype([](Stall* held) { held->release(); })> guard(&stall);
    use(runtime, stall);
  }
  require(stall.held_until_released(), "a read or a sleeper did not last as long as the stall");
}

void allow_many_descriptors() {
  rlimit limit{};
  checked(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  checked(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
}

void isolation(Row& row) {
  allow_many_descriptors();
  const bh::Config separate{.cpu = {{.workers = two_workers}},
                            .blocking = {{.max_threads = blocking_threads}}};
  const bh::Config one_pool{
      .cpu = {}, .io = {}, .blocking = {{.max_threads = two_workers + 1 + blocking_threads}}};

  Condition quiet{"quiet"}, stalled{"stalled"}, shared{"one-shared-pool"};
  for (std::size_t turn = 0; turn < row.turns(); ++turn) {
    with_stall(row, separate, [&](bh::Runtime& runtime, Stall& stall) {
      observe(row, runtime.cpu(), quiet);
      stall.load(runtime);
      observe(row, runtime.cpu(), stalled);
    });
    with_stall(row, one_pool, [&](bh::Runtime& runtime, Stall& stall) {
      stall.load(runtime.blocking());
      observe(row, runtime.blocking(), shared);
    });
  }

  for (const Condition* loaded : {&stalled, &shared}) {
    const bool judged = loaded == &stalled;
    row.score({.row = loaded->name + "/throughput",
               .unit = Unit::per_second,
               .ours = bench::summarize(loaded->rates).median,
               .peer = quiet.name,
               .theirs = bench::summarize(quiet.rates).median,
               .target = judged ? at_least(0.95) : Target{}});
    row.score({.row = loaded->name + "/start-p99",
               .ours = loaded->latencies.percentile(99),
               .peer = quiet.name,
               .theirs = quiet.latencies.percentile(99),
               .target = judged ? at_least(0.5) : Target{}});
  }
}

}  // namespace

void add_isolation(Suite& suite) { suite.add("isolation", isolation); }

}  // namespace suite
