// How loops end early, and make way for other work.

#include <atomic>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "tests/support/runtime.hpp"

namespace {

constexpr std::size_t endless = std::size_t{1} << 60;

/// Each makes many calls of its argument.
using Algorithm = std::function<void(const std::function<void()>&)>;

std::vector<std::pair<std::string, Algorithm>> algorithms() {
  static constexpr int many = 200'000;
  using Call = const std::function<void()>&;
  const auto on_numbers = [](auto run) {
    return [run](Call call) {
      std::vector<int> numbers(many);
      for (int i = 0; i < many; ++i) numbers[static_cast<std::size_t>(i)] = i * 7919 % 1000;
      run(numbers.begin(), numbers.end(), [&](auto&&...) { return call(), false; });
    };
  };
  return {
      {"for", [](Call call) { bh::parallel_for(0, many, [&](int) { call(); }); }},
      {"deterministic",
       [](Call call) {
         bh::parallel_reduce(
             bh::deterministic, 0, many, 0, [&](int) { return call(), 0; }, std::plus());
       }},
      {"fold",
       [](Call call) {
         bh::parallel_fold(0, many, [] { return 0; }, [&](int&, int) { call(); }, [](int&, int) {});
       }},
      {"extents",
       [](Call call) { bh::parallel_for(bh::Extents{500, 400}, [&](auto...) { call(); }); }},
      {"feeder",
       [](Call call) {
         bh::parallel_for_each(std::array{many}, [&](int left, bh::Feeder<int>& more) {
           call();
           if (left != 0) more.add(left - 1);
         });
       }},
      {"scope",
       [](Call call) {
         bh::scope([&](bh::Spawner& spawner) {
           for (int i = 0; i < many; ++i) spawner.spawn(std::ref(call));
         });
       }},
      {"graph",
       [](Call call) {
         bh::TaskGraph graph;
         for (int i = 0; i < many; ++i) graph.add(std::ref(call));
         graph.run();
       }},
      {"find_if",
       on_numbers([](auto first, auto last, auto f) { bh::parallel_find_if(first, last, f); })},
      {"transform", on_numbers([](auto first, auto last, auto f) {
         bh::parallel_transform(first, last, first, f);
       })},
      {"copy_if", on_numbers([](auto first, auto last, auto f) {
         bh::parallel_copy_if(first, last, static_cast<int*>(nullptr), f);
       })},
  };
}

TEST_CASE("each algorithm sees its deadline within a few hundred calls") {
  for (const auto& [name, run] : algorithms()) {
    INFO(std::string(name));
    const auto clock = std::make_shared<bh::ManualClock>();
    bh::Config config = test::workers(1);
    config.clock = clock;
    bh::Runtime rt{config};
    int calls = 0;
    const auto call = [&] {
      if (++calls != 50'000) return;
      clock->advance(2s);
      test::until(bh::this_task::stop_requested);
    };
    CHECK_THROWS_AS(rt.run([&, &run = run] { run(call); }, {.timeout = 1s}), bh::TimedOut);
    CHECK(calls - 50'000 < 400);
  }
}

TEST_CASE("of many failures one is thrown, and none is reported") {
  for (const auto& [name, run] : algorithms()) {
    INFO(std::string(name));
    test::Errors errors;
    bh::Runtime rt{errors.watch(test::workers(3))};
    std::atomic<int> calls = 0;
    const auto call = [&] {
      if (++calls > 20'000) throw std::runtime_error("bad item");
    };
    CHECK_THROWS_WITH(rt.run([&, &run = run] { run(call); }), "bad item");
    CHECK(calls <= 20'003);
    CHECK(errors.all().empty());
  }
}

TEST_CASE("the first failure is the one that is thrown") {
  test::Errors errors;
  bh::Runtime rt{errors.watch(test::workers(2))};
  std::latch both(2);
  const auto body = [&](int i) {
    both.arrive_and_wait();
    if (i == 1) throw std::runtime_error("first");
    // The other worker is free for a job only once its failure has been kept.
    auto job = rt.cpu().submit([] {});
    test::until([&] { return job.ready(); });
    throw std::runtime_error("second");
  };
  CHECK_THROWS_WITH(rt.run([&] { bh::parallel_for(0, 2, body); }), "first");
  CHECK(errors.all().empty());
}

TEST_CASE("a failure to make or to merge an accumulator reaches the caller") {
  bh::Runtime rt{test::workers(2)};
  for (const bool in_make : {true, false}) {
    std::atomic<int> made = 0;
    const auto make = [&] {
      return ++made > 1 && in_make ? throw std::runtime_error("sum") : std::string(50, 'x');
    };
    const auto add = [&](std::string&, int) { test::until([&] { return made > 1; }); };
    const auto merge = [](std::string&, std::string&&) { throw std::runtime_error("sum"); };
    CHECK_THROWS_WITH(rt.run([&] { bh::parallel_fold(0, 2, make, add, merge); }), "sum");
  }
}

TEST_CASE("a worker that helps with an endless loop or scope steps out for a job, and comes back") {
  bh::Runtime rt{test::workers(2)};
  std::array<std::atomic<long>, 2> calls{};
  const auto count = [&] { ++calls.at(bh::this_task::worker_index()); };
  std::function<void(bh::Spawner&)> renew = [&](bh::Spawner& spawner) {
    count();
    spawner.spawn([&] { renew(spawner); });
  };
  std::function<void()> work;
  SUBCASE("by item") {
    work = [&] { bh::parallel_for(0, endless, [&](std::size_t) { count(); }); };
  }
  SUBCASE("with a fixed grain") {
    work = [&] { bh::parallel_for(0, endless, [&](std::size_t) { count(); }, {.max_grain = 1}); };
  }
  SUBCASE("a scope") {
    work = [&] {
      bh::scope([&](bh::Spawner& spawner) { renew(spawner), renew(spawner), renew(spawner); });
    };
  }

  auto loop = rt.cpu().submit(work, {.priority = bh::Priority::low});
  for (int round = 0; round < 20; ++round) {
    const std::array<long, 2> before{calls[0], calls[1]};
    test::until([&] { return calls[0] > before[0] && calls[1] > before[1]; });
    CHECK(rt.run([] { return 1; }) == 1);
    rt.run(bh::sleep_for(1us));
  }
  loop.cancel();
  CHECK(loop.result().status() == bh::Status::cancelled);
}

TEST_CASE("a part that is set aside again and again keeps its items and its sum") {
  bh::Runtime rt{test::workers(3)};
  constexpr int length = 3000;
  std::atomic<int> jobs = 0;
  // The jobs wait in the run queue of the worker that posts them.
  const auto item = [&](int i) {
    std::this_thread::sleep_for(20us);
    if (rt.cpu().post([&] { ++jobs; }) != bh::Status::ok) throw std::logic_error("refused");
    return std::to_string(i) + ' ';
  };
  std::string expected;
  for (int i = 0; i < length; ++i) expected += std::to_string(i) + ' ';
  CHECK(rt.run([&] { return bh::parallel_reduce(0, length, std::string(), item, std::plus()); }) ==
        expected);
  rt.cpu().wait_idle();
  CHECK(jobs == length);
}

}  // namespace
