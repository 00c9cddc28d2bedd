// Memory and threads run out, at each request in turn.

#include <sys/mman.h>

#include <filesystem>

#include "tests/faults/inject.hpp"
#include "tests/support/runtime.hpp"
#include "tests/support/seccomp.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer's own name
extern "C" [[gnu::weak]] void __asan_init();
// NOLINTEND(bugprone-reserved-identifier)

namespace {

using test::Lasting;
using test::Resource;
using test::Shortage;

bh::Config small_config() {
  static const auto machine = std::make_shared<const bh::Machine>(bh::Machine::detect());
  return {.cpu = {{.workers = 2}},
          .blocking = {{.max_threads = 3}},
          .on_error = [](const bh::ErrorReport&) {},
          .machine = machine};
}

/// Calls `attempt(successes, lasting)` with ever more successes, until it says that its shortage
/// did not strike. Each call has a process of its own, and so finds every cache empty.
void at_each_request(const std::function<bool(std::int64_t, Lasting)>& attempt) {
  small_config();
  void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(page != MAP_FAILED);
  bool& struck = *static_cast<bool*>(page);
  for (const Lasting lasting : {Lasting::once, Lasting::for_good}) {
    std::int64_t successes = 0;
    for (struck = true; struck; ++successes) {
      CAPTURE(lasting);
      CAPTURE(successes);
      REQUIRE(test::status_of_child([&] { struck = attempt(successes, lasting); }) == 0);
    }
    CHECK_MESSAGE(successes > 1, "no request was made to fail");
  }
  munmap(page, 1);
}

bool mentions(const std::exception& error, std::string_view words) {
  return std::string_view(error.what()).find(words) != std::string_view::npos;
}

/// A capture, to show whether closures and frames were destroyed.
using Token = std::shared_ptr<const int>;

/// `work` gives 42 or says that memory ran out. Either way it leaves nothing behind, and gives 42
/// once there is memory again.
void check_without_memory(const std::function<int(bh::Runtime&, const Token&)>& work) {
  at_each_request([&](std::int64_t successes, Lasting lasting) {
    bh::Runtime rt(small_config());
    const Token token = std::make_shared<const int>(21);
    bool struck = false;
    {
      const Shortage shortage(Resource::memory, successes, lasting);
      try {
        CHECK(work(rt, token) == 42);
      } catch (const std::bad_alloc&) {
        CHECK(shortage.has_struck());
      } catch (const bh::Rejected& error) {
        CHECK((mentions(error, "no memory") || mentions(error, "no thread")));
      } catch (const std::system_error& error) {
        CHECK(error.code() == std::errc::not_enough_memory);
      }
      struck = shortage.has_struck();
    }
    CHECK(work(rt, token) == 42);
    test::until([&] { return token.use_count() == 1; });
    for (bh::PoolBase* pool :
         std::initializer_list<bh::PoolBase*>{&rt.cpu(), &rt.blocking(), &rt.io()}) {
      pool->wait_idle();
      test::check_balanced(pool->stats());
    }
    return struck;
  });
}

/// Gives `depth`, with that many forks pending at once.
int nest_forks(int depth) {
  if (depth == 0) return 0;
  const auto [below, one] = bh::join([=] { return nest_forks(depth - 1); }, [] { return 1; });
  return below + one;
}

bh::Task<int> read(Token token) { co_return *token; }

bh::Task<int> sleep_and_read(Token token) {
  co_await bh::sleep_for(100us);
  co_return *token;
}

std::ptrdiff_t entries_of(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

}  // namespace

TEST_CASE("without memory: submit") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    auto work = [token] { return *token; };
    auto named = rt.cpu().submit(work, {.name = "a name too long for the string", .timeout = 1h});
    return rt.cpu().submit(work).get() + named.get();
  });
}

TEST_CASE("without memory: a hop to the blocking pool") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    return rt.run(bh::on(rt.blocking(), [token] { return *token + nest_forks(21); }));
  });
}

TEST_CASE("without memory: join and loops") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    return rt.run([token] {
      const int sum = bh::parallel_reduce(0, *token * 2, 0, [](int) { return 1; }, std::plus());
      return sum + nest_forks(600) - 600;  // Deep enough for the deque to grow.
    });
  });
}

TEST_CASE("without memory: when_all and when_any") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    return rt.run([token]() -> bh::Task<int> {
      std::vector<bh::Task<int>> tasks;
      while (tasks.size() < 5) tasks.push_back(read(token));
      auto [many, any] = co_await bh::when_all(bh::when_all(std::move(tasks)),
                                               bh::when_any(read(token), read(token)));
      co_return many.back() + std::get<0>(any.results).value();
    });
  });
}

TEST_CASE("without memory: timers") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    auto delayed = rt.cpu().submit(read(token), {.delay = 100us});
    const int slept = rt.run(bh::with_timeout(1h, sleep_and_read(token)));
    return slept + delayed.get();
  });
}

TEST_CASE("without memory: then and all, awaited by a job") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    return rt.run([&]() -> bh::Task<int> {
      auto pass = [token](int value) { return value; };
      auto chained = rt.cpu().submit(sleep_and_read(token)).then(pass).then(pass);
      auto [a, b] = co_await bh::all(std::move(chained), rt.cpu().submit(read(token)));
      co_return a + b;
    });
  });
}

TEST_CASE("without memory: a cancel still reaches the work") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    const bh::Promise<int> never(rt.cpu());
    auto pass = [token](int value) { return value; };
    auto last = never.future().then(pass).then(pass);
    last.cancel();
    return last.result().status() == bh::Status::cancelled && never.ready() ? 42 : 0;
  });
}

TEST_CASE("without memory: a promise that is dropped") {
  check_without_memory([](bh::Runtime& rt, const Token&) {
    auto future = bh::Promise<int>(rt.cpu()).future();
    return future.result().status() == bh::Status::failed ? 42 : 0;
  });
}

TEST_CASE("without memory: the timeout of a future") {
  check_without_memory([](bh::Runtime& rt, const Token&) {
    std::stop_source source;
    // If `timeout` throws, the future is gone and this alone can end the job.
    const auto stop = [](std::stop_source* own) { own->request_stop(); };
    const std::unique_ptr<std::stop_source, decltype(stop)> in_any_case(&source);
    auto sleeper = rt.cpu().submit(bh::sleep_for(1h), {.name = "a name too long for the string",
                                                       .stop_token = source.get_token()});
    return sleeper.timeout(1ms).result().ok() ? 0 : 42;
  });
}

TEST_CASE("without memory: stop tokens") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    const std::stop_source source;
    auto work = [token] { return bh::this_task::stop_token().stop_possible() ? 2 * *token : 0; };
    return rt.cpu().submit(work, {.stop_token = source.get_token()}).get();
  });
}

TEST_CASE("without memory: the deadline of a job whose future was dropped") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    auto overrun = [token] { test::until(bh::this_task::stop_requested); };
    static_cast<void>(rt.cpu().submit(overrun, {.timeout = 2ms}));
    test::until([&] { return token.use_count() == 2; });
    return 42;
  });
}

TEST_CASE("without memory: IO") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    return rt.run([&rt, token]() -> bh::Task<int> {
      const bh::File zeros = co_await rt.io().open("/dev/zero");
      std::array<std::byte, 42> bytes;
      co_return static_cast<int>(co_await zeros.read(bytes, 0));
    });
  });
}

TEST_CASE("in the steady state a fork calls no allocator") {
  test::in_child([] {
    bh::Runtime rt(test::workers(2));
    // Each branch waits for the other, so both workers fork, and one of them steals.
    auto forks_on_both = [] {
      std::latch both(2);
      auto branch = [&] {
        both.arrive_and_wait();
        nest_forks(500);
      };
      bh::join(branch, branch);
    };
    // A thief would keep its victim's deque short, so neither is free to steal until both have
    // grown.
    auto grow_both = [] {
      std::latch begun(2), grown(2);
      auto branch = [&] {
        begun.arrive_and_wait();
        nest_forks(500);
        grown.arrive_and_wait();
      };
      bh::join(branch, branch);
    };
    rt.run([&] {
      const std::uint64_t cold = test::allocations_by_workers();
      grow_both();
      const std::uint64_t warm = test::allocations_by_workers();
      for (int round = 0; round < 20; ++round) forks_on_both();
      CHECK(warm > cold);
      CHECK(test::allocations_by_workers() == warm);
    });
  });
}

TEST_CASE("the records of loops and spawns are reused, whichever worker frees them") {
  if (__tsan_acquire != nullptr || __asan_init != nullptr)
    return test::skip("a sanitizer turns the cache off");
  test::in_child([] {
    bh::Runtime rt(test::workers(2));
    rt.run([] {
      const std::uint64_t before = test::allocations_by_workers();
      for (int round = 0; round < 3000; ++round) {
        std::latch in_loop(2), in_scope(2);
        bh::parallel_reduce(
            0, 2, 0, [&](int) { return in_loop.arrive_and_wait(), 1; }, std::plus());
        bh::scope([&](bh::Spawner& spawner) {
          spawner.spawn([&] { in_scope.arrive_and_wait(); });
          in_scope.arrive_and_wait();
        });
      }
      // Enough to fill each worker's free lists once, for records of two sizes.
      CHECK(test::allocations_by_workers() - before <= 600);
    });
  });
}

TEST_CASE("loops, scopes and sorts without memory throw, or do without") {
  check_without_memory([](bh::Runtime& rt, const Token& token) {
    return rt.cpu().enter([&] {
      std::vector<Token> tokens(100, token);
      std::atomic<int> sum = 0;
      bh::scope([&](bh::Spawner& spawner) {
        spawner.spawn([&] { bh::parallel_stable_sort(tokens.begin(), tokens.end()); });
        spawner.spawn([&sum, token] { sum += *token; });
        sum += bh::parallel_reduce(0, *token, 0, [](int) { return 1; }, std::plus());
      });
      return std::ranges::count(tokens, token) == 100 ? sum.load() : 0;
    });
  });
}

TEST_CASE("a runtime that cannot start a thread says so, and leaves nothing behind") {
  at_each_request([](std::int64_t successes, Lasting lasting) {
    bh::Config config = small_config();
    config.blocking = {{.min_threads = 2, .max_threads = 2, .prestart = true}};
    std::thread([] {}).join();  // ThreadSanitizer starts a thread of its own with the first.
    const auto descriptors = entries_of("/proc/self/fd");
    const auto threads = entries_of("/proc/self/task");
    const Shortage shortage(Resource::threads, successes, lasting);
    try {
      bh::Runtime rt(config);
      CHECK(rt.run([] { return nest_forks(42); }) == 42);
    } catch (const std::system_error& error) {
      CHECK(error.code() == std::errc::resource_unavailable_try_again);
      CHECK(mentions(error, "cannot start a thread for"));
    }
    CHECK(entries_of("/proc/self/fd") == descriptors);
    test::until([&] { return entries_of("/proc/self/task") <= threads; });
    return shortage.has_struck();
  });
}

TEST_CASE("a resize that runs out of threads or memory changes nothing and loses no job") {
  for (const Resource resource : {Resource::threads, Resource::memory}) {
    at_each_request([&](std::int64_t successes, Lasting lasting) {
      bh::Runtime rt(small_config());
      test::Blocker blocker(rt.cpu(), 2);
      auto queued = rt.cpu().submit([] { return 42; });
      bh::CpuPoolConfig larger = rt.cpu().config();
      larger.workers = 4;
      larger.capacity = 7;
      bool applied = false;
      bool struck = false;
      {
        const Shortage shortage(resource, successes, lasting);
        try {
          rt.cpu().reconfigure(larger);
          applied = true;
        } catch (const std::bad_alloc&) {
          CHECK(resource == Resource::memory);
        } catch (const std::system_error& error) {
          CHECK(mentions(error, "cannot start a thread for \"cpu\""));
        }
        struck = shortage.has_struck();
      }
      CHECK((applied || struck));
      CHECK(rt.cpu().stats().threads == (applied ? 4 : 2));
      CHECK((rt.cpu().config().capacity == 7) == applied);
      blocker.open();
      CHECK(queued.get() == 42);
      rt.cpu().reconfigure(larger);
      const test::Blocker all_four(rt.cpu(), 4);
      return struck;
    });
  }
}

TEST_CASE("when the system gives no further thread, a waiting thread runs the job itself") {
  bh::Runtime rt(small_config());
  bh::BlockingPool& pool = rt.blocking();
  const auto answer = [] { return 42; };
  pool.run([&] {
    const Shortage shortage(Resource::threads, 0, Lasting::for_good);
    CHECK(pool.submit(answer).get() == 42);
    CHECK(pool.submit(answer, {.timeout = 1h}).get() == 42);
    CHECK(rt.run(bh::on(pool, answer)) == 42);
    CHECK(shortage.has_struck());
  });
  CHECK(pool.stats().threads == 1);
}

TEST_CASE("a blocking pool that cannot start a thread uses those it has, or says why not") {
  at_each_request([](std::int64_t successes, Lasting lasting) {
    bh::Runtime rt(small_config());
    std::latch all_submitted(1);
    std::vector<bh::Future<void>> futures;
    const Shortage shortage(Resource::threads, successes, lasting);
    while (futures.size() < 6)
      futures.push_back(rt.blocking().submit([&] { all_submitted.wait(); }));
    all_submitted.count_down();
    for (auto& future : futures) {
      const bh::Result<void> result = future.result();
      if (result.ok()) continue;
      CHECK(successes == 0);
      CHECK(result.status() == bh::Status::rejected);
      CHECK(result.message().find("it has no thread") != std::string::npos);
    }
    rt.blocking().wait_idle();
    test::check_balanced(rt.blocking().stats());
    return shortage.has_struck();
  });
}
