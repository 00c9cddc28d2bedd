// A future of one of the library's own operations gives its value or its stop, never both, and only
// once the operation has ended.

#include <functional>

#include "tests/io/support.hpp"

using namespace test;

namespace {

enum class Stop : unsigned char {
  job_timeout,
  future_timeout,
  cancel,
  awaited_with_timeout,
  blocked_with_timeout,
};

constexpr std::array stops{Stop::job_timeout, Stop::future_timeout, Stop::cancel,
                           Stop::awaited_with_timeout, Stop::blocked_with_timeout};

/// Operations run on the one worker of `pool`, so that a test can keep them from ending.
struct Stopper {
  static bh::Config config_with(const std::shared_ptr<bh::ManualClock>& clock) {
    bh::Config config = io_config(each_backend());
    config.cpu.push_back({.name = "held", .workers = 1});
    config.clock = clock;
    return config;
  }

  /// Submits `work` and stops it in the given way, after `meanwhile`, while its worker is held.
  template <class W>
  auto outcome_of(W work, Stop stop, const std::function<void()>& meanwhile) {
    auto future = pool.submit(std::move(work),
                              {.timeout = stop == Stop::job_timeout ? 1s : bh::Duration::never()});
    until([&] { return pool.stats().active == 1; });
    Blocker blocker(pool);
    meanwhile();

    std::latch waiting(1);
    auto await = [&]() -> bh::Task<decltype(future.get())> {
      auto awaited = std::move(future);
      waiting.count_down();
      co_return co_await std::move(awaited);
    };
    auto block = [&] {
      auto awaited = std::move(future);
      waiting.count_down();
      return awaited.get();
    };
    decltype(future) outcome;
    if (stop == Stop::awaited_with_timeout) {
      outcome = rt.cpu().submit(bh::with_timeout(1s, await));
    } else if (stop == Stop::blocked_with_timeout) {
      outcome = rt.blocking().submit(bh::with_timeout(1s, block));
    } else {
      outcome = stop == Stop::future_timeout ? future.timeout(1s) : std::move(future);
      waiting.count_down();
    }
    waiting.wait();
    stop == Stop::cancel ? outcome.cancel() : clock->advance(1s);
    CHECK(!outcome.wait_for(5ms));
    blocker.open();
    return outcome.result();
  }

  /// Returns once `action` has let one more IO operation succeed.
  void complete_by(const std::function<void()>& action) {
    const std::uint64_t before = rt.io().stats().ok;
    action();
    until([&] { return rt.io().stats().ok > before; });
  }

  Errors errors;
  std::shared_ptr<bh::ManualClock> clock = std::make_shared<bh::ManualClock>();
  bh::Runtime rt{errors.watch(config_with(clock))};
  bh::Pool& pool = rt.cpu("held");
};

void send_byte(const bh::Socket& socket) { REQUIRE(send(socket.fd(), "x", 1, 0) == 1); }

}  // namespace

TEST_CASE_FIXTURE(Stopper, "bytes that came before a future's stop are its value") {
  const Link link = rt.run(make_link(rt.io()));
  std::array<std::byte, 1> buffer{};
  const auto arrive = [&] { complete_by([&] { send_byte(link.client); }); };
  const bh::Socket& socket = link.server;
  bh::CircuitBreaker breaker;
  for (const Stop stop : stops) {
    CAPTURE(stop);
    CHECK(outcome_of(socket.receive(buffer), stop, arrive).value() == 1);
    CHECK(outcome_of(socket.receive_all(buffer), stop, arrive).value() == 1);
    CHECK(outcome_of([&] { return socket.receive(buffer); }, stop, arrive).value() == 1);
    CHECK(outcome_of(bh::with_timeout(1h, socket.receive(buffer)), stop, arrive).value() == 1);
    CHECK(outcome_of(bh::as_result(socket.receive(buffer)), stop, arrive).value().value() == 1);
    CHECK(outcome_of(bh::shield(1h, socket.receive(buffer)), stop, arrive).value() == 1);
    CHECK(outcome_of(breaker.call(socket.receive(buffer)), stop, arrive).value() == 1);
    auto race = outcome_of(bh::when_any(socket.receive(buffer), bh::sleep_for(1h)), stop, arrive);
    CHECK(std::get<0>(race.value().results).value() == 1);
    CHECK(outcome_of(rt.io().read_some(socket.fd(), buffer), stop, arrive).value() == 1);
  }
  CHECK(errors.all().empty());
}

TEST_CASE_FIXTURE(Stopper, "a connection that came before a future's stop is its value") {
  const bh::Listener listener = rt.run(rt.io().listen(any_port()));
  for (const Stop stop : stops) {
    CAPTURE(stop);
    bh::Socket client;
    const auto accepted = outcome_of(listener.accept(), stop, [&] {
      const std::uint64_t before = rt.io().stats().ok;
      client = rt.run(rt.io().connect(listener.local_address()));
      until([&] { return rt.io().stats().ok == before + 2; });
    });
    CHECK(accepted.value().peer_address() == client.local_address());
  }
}

TEST_CASE_FIXTURE(Stopper, "an item or a permit that came before a future's stop is its value") {
  bh::Channel<int> channel(1);
  bh::Semaphore semaphore(1);
  bh::BufferPool buffers(1, 8);
  for (const Stop stop : stops) {
    CAPTURE(stop);
    const auto send = [&] { REQUIRE(channel.try_send(7)); };
    CHECK(outcome_of(channel.receive(), stop, send).value() == 7);
    send();
    CHECK(outcome_of(channel.send(8), stop, [&] { CHECK(channel.try_receive() == 7); }).ok());
    CHECK(channel.try_receive() == 8);

    auto permit = semaphore.try_acquire();
    CHECK(outcome_of(semaphore.acquire(), stop, [&] { permit.release(); }).ok());
    std::optional lease = rt.run(buffers.acquire());
    CHECK(outcome_of(buffers.acquire(), stop, [&] { lease.reset(); }).ok());
  }
}

TEST_CASE_FIXTURE(Stopper, "a future that ends in its stop says what was done, and takes no more") {
  const Link link = rt.run(make_link(rt.io()));
  bh::Channel<int> channel(0);
  for (const Stop stop : stops) {
    CAPTURE(stop);
    std::string buffer = "..";
    auto result = outcome_of(link.server.receive_all(bytes_of(buffer)), stop, [&] {
      const std::uint64_t before = calls_made(rt);
      until_active(rt.io(), 1);
      send_byte(link.client);
      std::array<char, 1> peeked{};
      until([&] {
        return calls_made(rt) > before &&
               recv(link.server.fd(), peeked.data(), 1, MSG_PEEK | MSG_DONTWAIT) < 0;
      });
    });
    try {
      result.value();
      FAIL("the receive was not stopped");
    } catch (const bh::Stopped& error) {
      CHECK((dynamic_cast<const bh::Cancelled*>(&error) != nullptr) == (stop == Stop::cancel));
      CHECK(error.bytes_done() == 1);
    }
    check_round_trip(rt, link);
    CHECK(buffer == "x.");
    CHECK_THROWS_AS(outcome_of(channel.send(7), stop, [] {}).value(), bh::Unsent<int>);
  }
  CHECK(errors.all().empty());
}

TEST_CASE_FIXTURE(Stopper,
                  "a combination that is decided waits for the operations among its losers") {
  const Link link = rt.run(make_link(rt.io()));
  std::array<std::byte, 1> buffer{};
  auto receiving = pool.submit(link.server.receive(buffer));
  until_active(rt.io(), 1);
  Blocker blocker(pool);
  const bh::Promise<std::size_t> rival(rt.cpu());
  auto first = bh::any(std::move(receiving), rival.future());
  rival.set_value(9);
  CHECK(!first.ready());
  blocker.open();
  CHECK(first.get() == 9);
}

TEST_CASE_FIXTURE(Stopper,
                  "a stopped combination waits for its operations, and not for other work") {
  bh::Channel<int> channel(0);
  auto receiving = pool.submit(channel.receive());
  until([&] { return pool.stats().active == 1; });
  Blocker blocker(pool);
  std::latch begun(1);
  std::latch ends(1);
  auto stuck = rt.blocking().submit([&] {
    begun.count_down();
    ends.wait();
  });
  begun.wait();
  auto both = bh::all(bh::all(std::move(receiving), std::move(stuck))).timeout(1s);
  clock->advance(1s);
  CHECK(!both.wait_for(20ms));
  blocker.open();
  CHECK(both.result().status() == bh::Status::timed_out);
  ends.count_down();
  rt.shutdown(1h);
  CHECK(errors.all().empty());
}

TEST_CASE_FIXTURE(Stopper, "a send whose job never starts gives its item back") {
  bh::Channel<int> channel(1);
  const auto item_of = [](bh::Future<void> send) {
    try {
      send.get();
    } catch (const bh::Unsent<int>& unsent) {
      return unsent.item();
    }
    return 0;
  };
  Blocker blocker(pool);
  auto expired = pool.submit(channel.send(1), {.timeout = 1s});
  auto cancelled = pool.submit(channel.send(2));
  clock->advance(1s);
  cancelled.cancel();
  CHECK(item_of(std::move(expired)) == 1);
  CHECK(item_of(std::move(cancelled)) == 2);
  blocker.open();
  pool.shutdown(1h);
  CHECK(item_of(pool.submit(channel.send(3))) == 3);
  CHECK(channel.size() == 0);
}

TEST_CASE_FIXTURE(Stopper, "operations that time out together are one failure") {
  bh::Channel<int> channel(0);
  auto both = bh::all(pool.submit(channel.receive()), pool.submit(channel.receive())).timeout(1s);
  clock->advance(1s);
  CHECK(both.result().status() == bh::Status::timed_out);
  rt.shutdown(1h);
  CHECK(errors.all().empty());
}

TEST_CASE_FIXTURE(Stopper, "an operation never begins after its waiter has been let go") {
  bh::Channel<int> channel(1);
  REQUIRE(channel.try_send(7));
  std::latch begun(1);
  std::latch released(1);
  const auto dawdle = [&] {
    begun.count_down();
    released.wait();
    return channel.receive();
  };
  auto late = pool.submit(dawdle, {.timeout = 1s});
  begun.wait();
  clock->advance(1s);
  CHECK(late.result().status() == bh::Status::timed_out);
  released.count_down();
  pool.wait_idle();
  CHECK(channel.try_receive() == 7);
}

TEST_CASE("timeouts that race a stream of bytes lose none") {
  bh::Runtime rt(io_config(each_backend()));
  const Link link = rt.run(make_link(rt.io()));
  const std::string sent = random_bytes(500);
  const std::jthread sender([&, random = std::mt19937_64(seed())]() mutable {
    for (const char byte : sent) {
      std::this_thread::sleep_for(random() % 200 * 1us);
      send(link.client.fd(), &byte, 1, 0);
    }
    link.client.shutdown();
  });
  std::string received;
  for (std::mt19937_64 random(seed());;) {
    std::string part(1, '\0');
    const bh::Duration limit = (1 + random() % 400) * 1us;
    auto receive = link.server.receive(bytes_of(part));
    const auto way = random() % 3;
    auto future =
        rt.cpu().submit(std::move(receive), {.timeout = way == 0 ? limit : bh::Duration::never()});
    if (way == 1) future = future.timeout(limit);
    if (way == 2) future = rt.cpu().submit(bh::with_timeout(limit, std::move(future)));
    const auto got = future.result();
    if (got && got.value() == 0) break;
    if (got) received += part;
  }
  CHECK((received == sent));
}
