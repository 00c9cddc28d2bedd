// Stops in deep recursions. At these depths, work that is quadratic overruns the time limit.

#include <atomic>
#include <stdexcept>

#include "tests/support/runtime.hpp"

namespace {

enum class Nesting : unsigned char { when_all, timeout, shield, group, hop, context };

/// A recursion in which every level nests a scope, and asks for its stop on the way down and up.
struct Descent {
  static constexpr int depth = 20'000;
  static constexpr int questions = 64;

  static void ask() {
    for (int i = 0; i < questions; ++i) static_cast<void>(bh::this_task::stop_requested());
  }

  bh::Task<> from(int level) {
    static const bh::ContextKey<int> key;
    if (races) static_cast<void>(co_await bh::when_any([] {}, [] {}));
    ask();
    const struct AskAgain {
      ~AskAgain() { ask(); }
    } on_the_way_up;
    bh::Task<> rest = level == depth ? bottom() : from(level + 1);
    if (nesting == Nesting::when_all) {
      co_await bh::when_all([] {}, std::move(rest));
    } else if (nesting == Nesting::timeout) {
      co_await bh::with_timeout(1h, std::move(rest));
    } else if (nesting == Nesting::shield) {
      co_await bh::shield(1h, std::move(rest));
    } else if (nesting == Nesting::group) {
      co_await bh::with_task_group(
          [&](bh::TaskGroup& group) { return group.spawn(std::move(rest)); });
    } else if (nesting == Nesting::hop) {
      co_await bh::on(pool, std::move(rest));
    } else {
      const auto guard = key.set(level);
      co_await std::move(rest);
    }
  }

  bh::Pool& pool;
  Nesting nesting;
  bool races;
  std::function<bh::Task<>()> bottom;
};

}  // namespace

TEST_CASE("a failure at the bottom of a deep recursion costs linear time, after races too") {
  bh::Runtime rt(test::workers(1));
  auto fail = []() -> bh::Task<> {
    throw std::runtime_error("leaf");
    co_return;
  };
  for (const Nesting nesting : {Nesting::when_all, Nesting::timeout, Nesting::shield,
                                Nesting::group, Nesting::hop, Nesting::context}) {
    for (const bool races : {false, true}) {
      Descent descent{rt.cpu(), nesting, races, fail};
      CHECK_THROWS_WITH(rt.run(descent.from(0)), "leaf");
    }
  }
}

TEST_CASE("a stop at the top of a deep recursion reaches the bottom in linear time") {
  bh::Config config = test::workers(1);
  config.clock = std::make_shared<bh::ManualClock>();
  bh::Runtime rt(config);
  auto overrun = [&]() -> bh::Task<> {
    CHECK_FALSE(bh::this_task::stop_requested());
    config.clock->advance(1s);
    bh::this_task::throw_if_stopped();
    co_return;
  };
  for (const Nesting nesting :
       {Nesting::when_all, Nesting::timeout, Nesting::group, Nesting::hop, Nesting::context}) {
    for (const bool races : {false, true}) {
      Descent descent{rt.cpu(), nesting, races, overrun};
      CHECK_THROWS_AS(rt.run(bh::with_timeout(1s, descent.from(0))), bh::TimedOut);
    }
  }
}

TEST_CASE("a stop that races deep scopes is seen, and never forgotten") {
  bh::Runtime rt(test::workers(2));
  for (int round = 0; round < 200; ++round) {
    std::atomic<bool> arrived{false};
    std::atomic<bool> cancelled{false};
    std::function<bh::Task<>(int)> nest = [&](int levels) -> bh::Task<> {
      if (levels > 0) co_return co_await bh::with_timeout(1h, nest(levels - 1));
      arrived = true;
      for (bool must_see = false; !bh::this_task::stop_requested(); must_see = cancelled) {
        REQUIRE_FALSE(must_see);
        if (round % 2 == 0) static_cast<void>(co_await bh::when_any([] {}, [] {}));
      }
      CHECK(bh::this_task::stop_requested());
    };
    auto done = rt.cpu().submit(nest(round));
    test::until([&] { return arrived.load(); });
    done.cancel();
    cancelled = true;
    done.get();
  }
}
