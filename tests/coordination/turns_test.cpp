// A job whose awaits never have to wait still lets other jobs run.

#include "tests/support/runtime.hpp"

namespace {

/// Queues a job behind a loop of `co_await ready()`, on one worker, and checks that it runs soon.
template <class Ready>
void check_gives_turns(bh::Runtime& rt, Ready ready) {
  // New jobs go first on one turn in four, and a turn lasts 256 resumptions.
  constexpr int most_awaits = 5 * 256;
  bool other_ran = false;
  const bool ran_in_time = rt.run([&]() -> bh::Task<bool> {
    CHECK(rt.cpu().post([&] { other_ran = true; }) == bh::Status::ok);
    for (int i = 0; i < most_awaits && !other_ran; ++i) {
      try {
        static_cast<void>(co_await ready());
      } catch (const bh::ChannelClosed&) {  // NOLINT(bugprone-empty-catch): an await like any other
      }
    }
    co_return other_ran;
  });
  rt.cpu().wait_idle();
  CHECK(ran_in_time);
}

}  // namespace

TEST_CASE("a channel that is always ready gives other jobs a turn, and keeps its order") {
  bh::Runtime rt(test::workers(1));
  bh::Channel<int> channel(10'000);
  int sent = 0;
  check_gives_turns(rt, [&] { return channel.send(sent++); });
  while (channel.try_send(sent)) ++sent;
  int received = 0;
  check_gives_turns(rt, [&] {
    ++received;
    return channel.receive();
  });
  while (const auto item = channel.try_receive()) REQUIRE(*item == received++);
  CHECK(received == sent);
  channel.close();
  check_gives_turns(rt, [&] { return channel.receive(); });
  check_gives_turns(rt, [&] { return channel.send(0); });
}

TEST_CASE("a free mutex, semaphore, buffer pool or rate limiter gives other jobs a turn") {
  bh::Runtime rt(test::workers(1));
  bh::Mutex mutex;
  check_gives_turns(rt, [&] { return mutex.lock(); });
  bh::Semaphore semaphore(2);
  check_gives_turns(rt, [&] { return semaphore.acquire(2); });
  bh::BufferPool buffers(1, 64);
  check_gives_turns(rt, [&] { return buffers.acquire(); });
  bh::RateLimiter limiter({.per_second = 1, .burst = 10'000});
  check_gives_turns(rt, [&] { return limiter.acquire(); });
}

TEST_CASE("a ready future, or a when_all with nothing to wait for, gives other jobs a turn") {
  bh::Runtime rt(test::workers(1));
  auto ready = [&] {
    const bh::Promise<int> promise(rt.cpu());
    promise.set_value(1);
    return promise.future();
  };
  check_gives_turns(rt, ready);
  check_gives_turns(rt, [&] { return bh::as_result(ready()); });
  check_gives_turns(rt, [] { return bh::when_all(std::vector<bh::Task<>>()); });
  check_gives_turns(rt, [] { return bh::when_all([] {}, [] {}); });
  check_gives_turns(rt, [] { return bh::with_timeout(0s, bh::when_any([] {}, [] {})); });
  check_gives_turns(rt, [] { return std::suspend_never(); });
}

TEST_CASE("awaits that a stop ends at once give other jobs a turn") {
  bh::Runtime rt(test::workers(1));
  bool other_ran = false;
  rt.run(bh::with_timeout(0s, [&]() -> bh::Task<> {
    CHECK(rt.cpu().post([&] { other_ran = true; }) == bh::Status::ok);
    while (!other_ran) static_cast<void>(co_await bh::when_any(std::vector{+[] {}}));
    other_ran = false;
    CHECK(rt.cpu().post([&] { other_ran = true; }) == bh::Status::ok);
    while (!other_ran) {
      try {
        co_await bh::sleep_for(1h);
      } catch (const bh::TimedOut&) {  // NOLINT(bugprone-empty-catch): it polls past its stop
      }
    }
  }));
}
