// Memory under overload, and a random mix of all that can happen to a job.

#include <malloc.h>

#include <algorithm>
#include <deque>
#include <random>

#include "tests/pools/rig.hpp"
#include "tests/support/seed.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's own name
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace test {
namespace {

using bh::WhenFull;

std::size_t allocated_bytes() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return __sanitizer_get_current_allocated_bytes();
  }
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// Less than 50 bytes for each job or thread that the cases below pass through a pool.
constexpr std::size_t slack = 400'000;

TEST_CASE("jobs that leave the queue of a stuck pool leave no memory behind") {
  Rig rig(each_kind(), {.capacity = 50, .when_full = WhenFull::drop_oldest});
  const Blocker blocker(rig.pool);
  const Probe probe;
  const auto burst = [&] {
    std::vector<bh::Future<int>> futures(100);
    for (bh::Future<int>& future : futures) future = rig.pool.submit(probe.work(), {.timeout = 1s});
    for (std::size_t i = 0; i < futures.size(); i += 2) futures[i].cancel();
    rig.advance(1s);
    for (bh::Future<int>& future : futures) CHECK_FALSE(future.result().ok());
  };
  for (int i = 0; i < 50; ++i) burst();
  const std::size_t before = allocated_bytes();
  for (int i = 0; i < 300; ++i) burst();
  CHECK(allocated_bytes() < before + slack);
  CHECK(probe.closures() == 0);
}

TEST_CASE("submitters that come and go leave no memory behind" * doctest::timeout(240)) {
  Rig rig(each_kind());
  const auto submit_from_new_threads = [&](int count) {
    for (int i = 0; i < count; i += 25) {
      std::array<std::jthread, 25> threads;
      for (std::jthread& thread : threads) {
        thread = std::jthread([&] { CHECK(rig.pool.submit(one).get() == 1); });
      }
    }
    rig.pool.wait_idle();
  };
  submit_from_new_threads(1'000);
  const std::size_t before = allocated_bytes();
  submit_from_new_threads(9'000);
  CHECK(allocated_bytes() < before + slack);
}

TEST_CASE("cancelled sleeps give back their memory") {
  Rig rig(Kind::compute);
  const auto sleep_and_cancel = [&](std::size_t count) {
    std::vector<bh::Task<int>> sleepers(count);
    for (bh::Task<int>& sleeper : sleepers) sleeper = nap(1h);
    auto future = rig.pool.submit(bh::when_all(std::move(sleepers)));
    rig.clock->wait_for_timers(count);
    future.cancel();
    CHECK(future.result().status() == Status::cancelled);
    CHECK(rig.clock->pending_timers() == 0);
    rig.pool.wait_idle();
    return allocated_bytes();
  };
  const std::size_t before = sleep_and_cancel(20'000);
  CHECK(sleep_and_cancel(20'000) < before + slack);
}

/// Threads that submit, cancel, expire and reconfigure at random, until a shutdown ends them.
class Storm {
 public:
  explicit Storm(std::uint64_t seed) : random_(seed) {}

  void run() {
    {
      std::vector<std::jthread> clients;
      clients.reserve(tickets_.size());
      for (std::deque<Ticket>& tickets : tickets_) {
        clients.emplace_back([this, &tickets, seed = random_()] { act(Random(seed), tickets); });
      }
      Random chance(random_());
      const std::jthread time([this](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::yield()) clock_->advance(1ms);
      });
      for (const auto length = 20 + chance() % 600; submissions_ < length;) {
        if (chance() % 8 == 0) reconfigure(chance);
        std::this_thread::yield();
      }
      report_ = runtime_.shutdown(std::array<bh::Duration, 3>{0s, 100us, 24h}[chance() % 3]);
      clients.clear();
    }
    check();
  }

 private:
  using Random = std::mt19937_64;

  struct Ticket {
    std::size_t pool = 0;
    std::atomic<int> starts{0};
    bh::Future<int> future;
    std::stop_source source;
    bool throws = false;
    bool is_chained = false;
  };

  static WhenFull any_policy(Random& chance) {
    if (chance() % 5 == 0) return [](bh::UnstartedJob&&) {};
    return static_cast<WhenFull::Policy>(chance() % WhenFull::hand_over);
  }

  void reconfigure(Random& chance) {
    auto change = [&](auto& pool, auto size) {
      auto config = pool.config();
      config.*size = 1 + chance() % 3;
      config.capacity = chance() % 8;
      config.max_active = 1 + chance() % 6;
      config.when_full = any_policy(chance);
      config.max_wait = chance() % 4 == 0 ? bh::Duration(2ms) : bh::Duration::never();
      pool.reconfigure(config);
    };
    change(runtime_.cpu(), &bh::CpuPoolConfig::workers);
    change(runtime_.blocking(), &bh::BlockingPoolConfig::max_threads);
  }

  bh::Task<int> work(Ticket& ticket, std::uint64_t kind, std::shared_ptr<int> /*capture*/) {
    ++ticket.starts;
    if (kind == 0) co_await nap(2ms);
    if (kind == 1) co_await bh::yield();
    if (kind == 2) static_cast<void>(co_await bh::as_result(pool(ticket.pool).submit(one)));
    // With a limit, because two pools that visit each other can use up each other's places.
    const auto visit = [&] { return bh::on(pool(1 - ticket.pool), one); };
    if (kind == 3) static_cast<void>(co_await bh::as_result(bh::with_timeout(3ms, visit)));
    co_return ticket.throws ? boom() : 1;
  }

  void act(Random chance, std::deque<Ticket>& tickets) {
    while (runtime_.state() == bh::State::running) {
      Ticket& ticket = tickets.emplace_back();
      ticket.pool = chance() % 2;
      ticket.throws = chance() % 8 == 0;
      bh::JobOptions options{.priority = static_cast<bh::Priority>(chance() % 3)};
      if (chance() % 3 == 0) options.timeout = std::chrono::milliseconds(chance() % 4);
      if (chance() % 8 == 0) options.delay = 2ms;
      if (chance() % 4 == 0) options.stop_token = ticket.source.get_token();
      if (chance() % 4 == 0) options.when_full = any_policy(chance);
      options.daemon = chance() % 10 == 0;
      bh::Task<int> job = work(ticket, chance() % 6, capture_);
      ticket.future = chance() % 3 == 0 ? pool(ticket.pool).submit(std::move(job))
                                        : pool(ticket.pool).submit(std::move(job), options);
      ticket.is_chained = chance() % 4 == 0;
      if (ticket.is_chained) {
        ticket.future = ticket.future.then(pool(chance() % 2), [](int n) { return n; }, options);
        if (chance() % 2 == 0) ticket.future = ticket.future.timeout(2ms);
      }
      Ticket& recent = tickets[tickets.size() - 1 - chance() % std::min(tickets.size(), 4UL)];
      if (chance() % 6 == 0) recent.future.cancel();
      if (chance() % 6 == 0) recent.source.request_stop();
      ++submissions_;
      if (chance() % 2 == 0) std::this_thread::yield();
    }
  }

  void check() {
    std::array<std::array<std::uint64_t, 5>, 2> outcomes{};
    for (std::deque<Ticket>& tickets : tickets_) {
      for (Ticket& ticket : tickets) {
        const Status status = ticket.future.result().status();
        CHECK(ticket.starts <= 1);
        if (status == Status::ok) CHECK((ticket.starts == 1 && !ticket.throws));
        if (ticket.is_chained) continue;
        if (status == Status::failed) CHECK((ticket.starts == 1 && ticket.throws));
        if (status == Status::rejected) CHECK(ticket.starts == 0);
        ++outcomes[ticket.pool][static_cast<std::size_t>(status)];
      }
    }
    for (const std::size_t index : {0U, 1U}) {
      pool(index).wait_idle();
      const bh::Stats stats = pool(index).stats();
      check_balanced(stats);
      CHECK(stats.overrunning == 0);
      // The pools also count the steps, and the jobs that jobs start.
      const std::array counted{stats.ok, stats.failed, stats.rejected, stats.timed_out,
                               stats.cancelled};
      CHECK(std::ranges::equal(outcomes[index], counted, std::less_equal<>()));
    }
    report_ = {};
    until([&] { return capture_.use_count() == 1 && clock_->pending_timers() == 0; });
  }

  bh::Pool& pool(std::size_t index) {
    return index == 0 ? static_cast<bh::Pool&>(runtime_.cpu()) : runtime_.blocking();
  }

  Random random_;
  std::atomic<std::uint64_t> submissions_{0};
  std::shared_ptr<int> capture_ = std::make_shared<int>();
  std::array<std::deque<Ticket>, 3> tickets_;
  std::shared_ptr<bh::ManualClock> clock_ = std::make_shared<bh::ManualClock>();
  bh::Runtime runtime_{{.cpu = {{.workers = 2, .capacity = 4}},
                        .io = {},
                        .blocking = {{.max_threads = 2, .capacity = 4, .keep_alive = 100us}},
                        .on_error = [](const bh::ErrorReport&) {},
                        .clock = clock_}};
  bh::ShutdownReport report_;
};

TEST_CASE("under a random mix of events each job has one outcome, and the counters agree") {
  std::mt19937_64 seeds(seed());
  for (int round = 0; round < 40; ++round) Storm(seeds()).run();
}

}  // namespace
}  // namespace test
