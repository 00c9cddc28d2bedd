// Event, SharedMutex and SharedFuture, and semaphores that many threads share.

#include <atomic>
#include <limits>
#include <stdexcept>

#include "tests/coordination/stage.hpp"

TEST_CASE_FIXTURE(Stage, "an event lets all its waiters go on, even if it is reset at once") {
  bh::Event event;
  auto first = begin(event.wait());
  auto second = begin(event.wait());
  CHECK_FALSE(first.ready());
  {
    const test::Blocker blocker(rt.cpu());
    event.set();
    CHECK(event.is_set());
    event.reset();
  }
  first.get();
  second.get();

  auto later = begin(event.wait());
  CHECK_FALSE(later.ready());
  event.set();
  later.get();
  rt.run(event.wait());
  event.blocking_wait();
}

TEST_CASE_FIXTURE(Stage, "a stop ends the wait for an event, and leaves the other waiters") {
  bh::Event event;
  auto stopped = begin(event.wait());
  auto other = begin(event.wait());
  stopped.cancel();
  CHECK(stopped.result().status() == bh::Status::cancelled);
  CHECK_FALSE(other.ready());
  event.set();
  other.get();
  CHECK_THROWS_AS(rt.run(bh::with_timeout(0s, event.wait())), bh::TimedOut);
  CHECK_THROWS_AS(rt.run([&] { event.blocking_wait(); }), bh::UsageError);
}

TEST_CASE("a waiter may destroy its event, mutex or channel while the waker is still in its call") {
  bh::Runtime rt(test::workers(1));
  for (int round = 0; round < 1000; ++round) {
    auto* event = new bh::Event;
    auto* mutex = new bh::Mutex;
    auto* channel = new bh::Channel<int>(1);
    bh::Mutex::Guard held = mutex->try_lock();
    auto waiter = rt.cpu().submit([=]() -> bh::Task<int> {
      co_await event->wait();
      delete event;
      static_cast<void>(co_await mutex->lock());
      delete mutex;
      const std::optional<int> item = co_await channel->receive();
      delete channel;
      co_return item.value_or(-1);
    });
    event->set();
    held.release();
    REQUIRE(channel->try_send(round));
    REQUIRE(waiter.get() == round);
  }
}

TEST_CASE_FIXTURE(Stage, "readers share a mutex, and a writer that waits keeps later ones out") {
  bh::SharedMutex mutex;
  auto first = begin(mutex.lock_shared()).get();
  auto second = mutex.try_lock_shared();
  CHECK(second);
  CHECK_FALSE(mutex.try_lock());
  auto writer = begin(mutex.lock());
  auto late = begin(mutex.lock_shared());
  auto later = begin(mutex.lock_shared());
  CHECK_FALSE(mutex.try_lock_shared());
  first.release();
  rt.run([] {});
  CHECK_FALSE(writer.ready());

  SUBCASE("until it has written") {
    second.release();
    const auto writing = writer.get();
    CHECK_FALSE(late.ready());
  }
  SUBCASE("until it is cancelled") {
    writer.cancel();
    CHECK(writer.result().status() == bh::Status::cancelled);
  }
  const auto reading = late.get();
  CHECK(later.get());
}

TEST_CASE("a semaphore that many threads have used is still exact") {
  constexpr std::size_t total = 1000;
  bh::Semaphore semaphore(total);
  std::atomic<int> refusals = 0;
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 200'000; ++i) refusals += semaphore.try_acquire() ? 0 : 1;
      });
    }
  }
  CHECK(refusals == 0);
  CHECK(semaphore.available() == total);
  std::vector<bh::Semaphore::Permit> permits;
  while (auto permit = semaphore.try_acquire()) permits.push_back(std::move(permit));
  CHECK(permits.size() == total);
  CHECK(semaphore.available() == 0);
}

TEST_CASE("a semaphore may have the most units that there are") {
  constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
  bh::Semaphore semaphore(most);
  auto few = semaphore.try_acquire(3);
  CHECK(semaphore.available() == most - 3);
  CHECK_FALSE(semaphore.try_acquire(most));
  few.release();
  const auto all = semaphore.try_acquire(most);
  CHECK(all);
  CHECK_FALSE(semaphore.try_acquire());
}

TEST_CASE_FIXTURE(
    Stage, "every reader of a shared future sees the one value, which need not be copyable") {
  const bh::Promise<std::unique_ptr<int>> promise(rt.cpu());
  const auto shared = promise.future().share();
  const auto read = [shared]() -> bh::Task<const int*> { co_return (co_await shared).get(); };
  auto first = begin(read);
  auto second = begin(read);
  CHECK_FALSE(shared.ready());
  CHECK_FALSE(shared.wait_for(0s));
  promise.set_value(std::make_unique<int>(7));
  CHECK(*shared.get() == 7);
  CHECK(first.get() == shared.get().get());
  CHECK(second.get() == shared.get().get());
  CHECK(rt.run(read) == shared.get().get());
}

TEST_CASE_FIXTURE(Stage, "a stopped reader of a shared future leaves the work to the others") {
  bh::Event go;
  const auto shared = begin([&]() -> bh::Task<int> {
                        co_await go.wait();
                        co_return 7;
                      }).share();
  auto stopped = begin([&]() -> bh::Task<int> { co_return co_await shared; });
  auto other = begin(shared);
  stopped.cancel();
  CHECK(stopped.result().status() == bh::Status::cancelled);
  CHECK_FALSE(shared.ready());

  SUBCASE("who get its value") {
    go.set();
    CHECK(other.get() == 7);
  }
  SUBCASE("who all hear of a cancel") {
    shared.cancel();
    CHECK_THROWS_AS(other.get(), bh::Cancelled);
    CHECK_THROWS_AS(shared.get(), bh::Cancelled);
  }
}

TEST_CASE("the failure of a shared future reaches every reader, or else on_error") {
  test::Errors errors;
  bh::Runtime rt(errors.watch(test::workers(1)));
  const auto fail = []() -> void { throw std::runtime_error("boom"); };
  {
    const bh::SharedFuture<void> read = rt.cpu().submit(fail).share();
    CHECK_THROWS_WITH(read.get(), "boom");
    CHECK_THROWS_WITH(rt.run([&]() -> bh::Task<> { co_await read; }), "boom");
  }
  rt.cpu().wait_idle();
  CHECK(errors.all().empty());
  static_cast<void>(rt.cpu().submit(fail).share());
  rt.cpu().wait_idle();
  CHECK(errors.all().size() == 1);

  const bh::SharedFuture<int> empty;
  CHECK_FALSE(empty.valid());
  CHECK_THROWS_AS(empty.get(), bh::UsageError);
}

TEST_CASE("a shared future's job gets its reader's permit, or its reader's thread") {
  bh::Runtime rt(
      {.cpu = {{.workers = 1, .max_active = 1}}, .io = {}, .blocking = {{.max_threads = 1}}});
  CHECK(rt.run([&]() -> bh::Task<int> {
    const auto shared = rt.cpu().submit([] { return 1; }).share();
    co_return co_await shared;
  }) == 1);
  CHECK(rt.blocking().run([&] { return +rt.blocking().submit([] { return 2; }).share().get(); }) ==
        2);
}

TEST_CASE("a reader that is cancelled leaves, although the shared job had no thread but its own") {
  bh::Runtime rt({.cpu = {{.workers = 1}}, .io = {}, .blocking = {{.max_threads = 1}}});
  std::latch has_begun(1);
  std::latch reader_has_left(1);
  auto reader = rt.blocking().submit([&] {
    const auto work = [&] {
      has_begun.count_down();
      reader_has_left.wait();
    };
    const auto shared = rt.blocking().submit(work).share();
    CHECK_THROWS_AS(shared.get(), bh::Cancelled);
    reader_has_left.count_down();
  });
  has_begun.wait();
  reader.cancel();
  rt.blocking().wait_idle();
}
