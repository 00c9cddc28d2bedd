// What a job still gives when it is stopped or refused before it starts.

#include "tests/pools/rig.hpp"

namespace test {
namespace {

TEST_CASE("the items of a batch that its deadline keeps out of the pool end together") {
  Rig rig(each_kind());
  const Blocker blocker(rig.pool);
  const Probe probe;
  auto batch = bh::submit_batch(rig.pool, std::vector<Number>(100'000, probe.work()),
                                {.name = "item", .timeout = 1s, .window = 2});
  rig.advance(1s, 2);
  const std::vector<bh::Result<int>> results = batch.get();
  CHECK(std::ranges::count(results, Status::timed_out, &bh::Result<int>::status) == 100'000);
  CHECK(std::ranges::count(results, "item", &bh::Result<int>::job) == 100'000);
  CHECK(results[10].error() == results.back().error());
  CHECK(rig.pool.stats().timed_out == 100'000);
  CHECK(probe.closures() == 0);
}

TEST_CASE("a send inside a wrapper gives its item back though its job never starts") {
  Rig rig(each_kind(), {.capacity = 1, .when_full = bh::WhenFull::reject});
  const Blocker blocker(rig.pool);
  bh::Channel<int> channel(8);
  const auto item_of = [](bh::Future<void> future, Status status) {
    const bh::Result<void> result = future.result();
    CHECK(result.status() == status);
    CHECK(bh::detail::status_of(result.error()) == status);
    try {
      result.value();
    } catch (const bh::Unsent<int>& unsent) {
      return unsent.item();
    }
    return 0;
  };
  auto expires = rig.pool.submit(bh::shield(1h, channel.send(1)), {.timeout = 1s});
  CHECK(item_of(rig.pool.submit(bh::with_timeout(1h, channel.send(2))), Status::rejected) == 2);
  CHECK(item_of(rig.pool.submit(bh::on(rig.db, channel.send(3))), Status::rejected) == 3);
  rig.advance(1s);
  CHECK(item_of(std::move(expires), Status::timed_out) == 1);
  auto cancelled = rig.pool.submit(bh::with_timeout(1h, channel.send(4)));
  cancelled.cancel();
  CHECK(item_of(std::move(cancelled), Status::cancelled) == 4);
  CHECK(channel.size() == 0);
}

TEST_CASE("a job that expires unstarted still gives the value of the operation that it wraps") {
  Rig rig(each_kind());
  const Blocker blocker(rig.pool);
  bh::Channel<int> channel(0);
  auto inner = rig.cpu.submit(channel.receive());
  auto outer = rig.pool.submit(bh::with_timeout(1h, std::move(inner)), {.timeout = 1s});
  channel.blocking_send(5);
  rig.cpu.wait_idle();
  rig.advance(1s);
  CHECK(outer.get() == 5);
}

TEST_CASE("a stopped waiter gets the value that is on its way through a timeout") {
  // Its first move is the one that the timeout makes.
  struct SlowToMove {
    explicit SlowToMove(Action hook) : on_move(std::move(hook)) {}
    SlowToMove(SlowToMove&& other) noexcept : on_move(std::move(other.on_move)) { on_move(); }
    Action on_move;
  };
  Rig rig(Kind::compute);
  std::stop_source source;
  const bh::Promise<SlowToMove> promise(rig.pool);
  auto waiter = rig.cpu.submit(
      [&]() -> bh::Task<int> {
        co_await promise.future().timeout(1h);
        co_return 1;
      },
      {.stop_token = source.get_token()});
  rig.clock->wait_for_timers(1);
  rig.cpu.run(one);  // The waiter has suspended.
  promise.set_value([&, is_first = true]() mutable {
    if (!std::exchange(is_first, false)) return;
    source.request_stop();
    rig.cpu.run(one);  // The waiter has had its turn.
  });
  CHECK(waiter.get() == 1);
}

TEST_CASE("an operation that a pool refuses after its shutdown still ends") {
  Rig rig(each_kind());
  bh::Channel<int> channel(0);
  auto inner = rig.cpu.submit(channel.receive());
  rig.cpu.run(one);
  rig.pool.shutdown_now();
  Blocker blocker(rig.cpu);
  auto outer = rig.pool.submit(bh::with_timeout(1h, std::move(inner)));
  CHECK_FALSE(outer.ready());
  blocker.open();
  CHECK(outer.result().status() == Status::rejected);
}

}  // namespace
}  // namespace test
