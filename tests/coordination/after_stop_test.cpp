// What when_all and when_any do with children that have not begun when a stop comes.

#include <algorithm>
#include <atomic>
#include <random>
#include <stdexcept>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

bh::Task<int> note_start(std::atomic<int>& started) { co_return ++started; }

bh::Task<int> bad_row() {
  throw std::runtime_error("bad row");
  co_return 0;
}

template <class Make>
auto many(std::size_t size, Make make) {
  std::vector<decltype(make())> all;
  all.reserve(size);
  while (all.size() < size) all.push_back(make());
  return all;
}

/// Runs the work in a scope that has timed out already.
template <class W>
auto run_too_late(bh::Runtime& rt, W work) {
  return rt.run(bh::as_result(bh::with_timeout(0s, std::move(work))));
}

}  // namespace

TEST_CASE("a failure keeps the later children of when_all from beginning") {
  test::Errors errors;
  bh::Runtime rt(errors.watch(test::workers(1)));
  std::atomic<int> started{0};
  auto child = [&] { return note_start(started); };
  CHECK_THROWS_WITH(rt.run(bh::when_all(bad_row(), child())), "bad row");
  CHECK_THROWS_WITH(rt.run(bh::when_all(bad_row(), child, child())), "bad row");
  CHECK(started == 0);

  auto children = many(1000, child);
  children[300] = bad_row();
  CHECK_THROWS_WITH(rt.run(bh::when_all(std::move(children))), "bad row");
  CHECK(started == 300);
  CHECK(errors.all().empty());
}

TEST_CASE("a when_all that skipped a child throws the stop, though no child did") {
  bh::Config config = test::workers(1);
  config.blocking = {{.max_threads = 1}};
  config.clock = std::make_shared<bh::ManualClock>();
  bh::Runtime rt(config);
  std::atomic<int> started{0};
  auto child = [&] { return note_start(started); };
  auto overrun = [&] { config.clock->advance(1s); };
  for (bh::Pool* pool : std::initializer_list<bh::Pool*>{&rt.cpu(), &rt.blocking()}) {
    CHECK_THROWS_AS(pool->run(bh::with_timeout(1s, bh::when_all(overrun, child))), bh::TimedOut);
    CHECK_THROWS_AS(pool->run(bh::with_timeout(1s, bh::when_all(overrun, child, child, child))),
                    bh::TimedOut);
  }
  CHECK(run_too_late(rt, bh::when_all(child)).status() == bh::Status::timed_out);
  CHECK(run_too_late(rt, bh::when_all(child, child)).status() == bh::Status::timed_out);
  CHECK(run_too_late(rt, bh::when_all(many(9, child))).status() == bh::Status::timed_out);
  CHECK(started == 0);
  CHECK(rt.run(bh::as_result(bh::with_timeout(1s, bh::when_all(child, overrun)))).ok());
}

TEST_CASE("the children that when_any skips end with the stop") {
  bh::Runtime rt(test::workers(1));
  std::atomic<int> started{0};
  auto child = [&] { return note_start(started); };
  const auto pair = rt.run(bh::when_any(child, child));
  CHECK(pair.index == 0);
  CHECK(std::get<0>(pair.results).value() == 1);
  CHECK_THROWS_AS(std::get<1>(pair.results).value(), bh::Cancelled);

  const auto late = run_too_late(rt, bh::when_any(many(5, child))).value();
  CHECK(late.index == 0);
  CHECK(std::ranges::count(late.results, bh::Status::timed_out, &bh::Result<int>::status) == 5);
  CHECK(started == 1);
}

TEST_CASE("a million skipped children share one exception") {
  bh::Runtime rt(test::workers(1));
  std::atomic<int> started{0};
  const auto first = rt.run(bh::when_any(many(1'000'000, [&] { return note_start(started); })));
  CHECK(started == 1);
  CHECK(first.results[1].status() == bh::Status::cancelled);
  CHECK(std::ranges::count(first.results, first.results[1].error(), &bh::Result<int>::error) ==
        999'999);
}

TEST_CASE("a skipped child inside as_result gives the stop, and its siblings keep their values") {
  bh::Config config = test::workers(1);
  config.clock = std::make_shared<bh::ManualClock>();
  bh::Runtime rt(config);
  std::atomic<int> started{0};
  auto overrun = [&] {
    config.clock->advance(1s);
    return 7;
  };
  auto child = [&] { return bh::as_result(note_start(started)); };
  const auto [done, plain, limited, nested] = rt.run(bh::with_timeout(
      1s, bh::when_all(bh::as_result(overrun), child(), bh::with_timeout(1h, child()),
                       bh::when_all(many(3, child)))));
  CHECK(done.value() == 7);
  CHECK(plain.status() == bh::Status::timed_out);
  CHECK_THROWS_AS(limited.value(), bh::TimedOut);
  CHECK(nested.at(2).status() == bh::Status::timed_out);

  const auto first = run_too_late(rt, bh::when_any(child(), child())).value();
  CHECK(std::get<1>(first.results).value().status() == bh::Status::timed_out);
  CHECK(started == 0);
}

TEST_CASE("a shielded child begins after a stop, inside wrappers too") {
  bh::Runtime rt(test::workers(1));
  bh::CircuitBreaker breaker;
  std::atomic<int> commits{0};
  std::atomic<int> others{0};
  auto commit = [&] { return bh::shield(1h, note_start(commits)); };
  auto other = [&] { return note_start(others); };
  CHECK_FALSE(run_too_late(rt, bh::when_all(commit(), other)));
  CHECK_FALSE(run_too_late(rt, bh::when_all(other, commit())));
  CHECK(commits == 2);
  CHECK_THROWS_WITH(rt.run(bh::when_all(bad_row(), other, bh::as_result(commit()), other,
                                        bh::with_timeout(1h, commit()), breaker.call(commit()),
                                        bh::when_all(other, commit()), bh::when_any(commit()))),
                    "bad row");
  CHECK(commits == 7);
  CHECK(run_too_late(rt, bh::when_all(many(3, commit))).value() == std::vector{8, 9, 10});
  CHECK(others == 0);
}

TEST_CASE("a send that had not begun gives its item back") {
  bh::Runtime rt(test::workers(1));
  bh::Channel<int> channel(0);
  bh::CircuitBreaker breaker({.failures = 1});
  const auto first =
      rt.run(bh::when_any([] {}, channel.send(1), bh::with_timeout(1h, channel.send(2)),
                          breaker.call(channel.send(3))));
  auto item_of = [](const bh::Result<void>& result) {
    try {
      result.value();
    } catch (const bh::Unsent<int>& unsent) {
      return unsent.item();
    }
    return 0;
  };
  CHECK(item_of(std::get<1>(first.results)) == 1);
  CHECK(item_of(std::get<2>(first.results)) == 2);
  CHECK(item_of(std::get<3>(first.results)) == 3);
  CHECK_FALSE(run_too_late(rt, breaker.call(channel.send(4))));
  CHECK(breaker.state() == bh::CircuitBreaker::State::closed);
}

TEST_CASE("a future among the children still gives its value, or has its job cancelled") {
  bh::Config config = test::workers(1);
  config.blocking = {{.max_threads = 1}};
  bh::Runtime rt(config);
  auto ready = rt.blocking().submit([] { return 5; });
  REQUIRE(ready.wait_for(1h));
  auto endless = [&] { return rt.blocking().submit(bh::sleep_for(bh::Duration::never())); };
  const auto first =
      rt.run(bh::when_any([] {}, std::move(ready), endless(), bh::as_result(endless()),
                          bh::with_timeout(1h, endless())));
  CHECK(std::get<1>(first.results).value() == 5);
  rt.blocking().wait_idle();
  CHECK(rt.blocking().stats().cancelled == 3);
}

TEST_CASE("a when_all that races a cancel runs every shield, and succeeds only if all ran") {
  std::mt19937_64 random(test::seed());
  bh::Runtime rt(test::workers(3));
  for (int round = 0; round < 300; ++round) {
    std::atomic<int> plain{0};
    std::atomic<int> shielded{0};
    int shields = 0;
    auto children = many(64, [&] {
      if (random() % 8 != 0) return note_start(plain);
      ++shields;
      return bh::shield(1h, note_start(shielded));
    });
    auto done = rt.cpu().submit(bh::when_all(std::move(children)));
    test::until(
        [&, enough = 1 + static_cast<int>(random() % 64)] { return plain + shielded >= enough; });
    done.cancel();
    const bh::Status status = done.result().status();
    REQUIRE(status == (plain + shields == 64 ? bh::Status::ok : bh::Status::cancelled));
    REQUIRE(shielded == shields);
  }
}

TEST_CASE("a when_all that has ended may outlive the scope in which it ran") {
  bh::Runtime rt(test::workers(1));
  bh::Mutex mutex;
  rt.run([&]() -> bh::Task<> {
    auto both = bh::when_all(mutex.lock(), [] {});
    co_await bh::with_timeout(1h, [&]() -> bh::Task<> { co_await both; });
  });
}
