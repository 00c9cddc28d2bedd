// Bulkhead's awaitables in another library's coroutine, and its awaitables in a Task.

#include <future>

#include "tests/support/runtime.hpp"

namespace {

/// Another library's coroutine. It starts at once, and nobody waits for it.
template <class T>
struct Eager {
  struct promise_type {
    Eager get_return_object() {
      return {outcome.get_future(), std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    std::suspend_never final_suspend() const noexcept { return {}; }
    void return_value(T value) { outcome.set_value(std::move(value)); }
    void unhandled_exception() { outcome.set_exception(std::current_exception()); }

    std::promise<T> outcome;
  };

  std::future<T> outcome;
  std::coroutine_handle<> coroutine;
};

/// The value, and the name of the job in which the coroutine went on.
Eager<std::string> value_and_job(bh::Future<std::string> future) {
  const std::string value = co_await std::move(future);
  co_return value + std::string(bh::this_task::name());
}

/// The exception stays on its thread: ThreadSanitizer cannot see libstdc++ count its owners.
Eager<bool> times_out(bh::Future<std::string> future) {
  try {
    static_cast<void>(co_await std::move(future));
  } catch (const bh::TimedOut&) {
    co_return true;
  }
  co_return false;
}

template <class Make>
Eager<bool> is_refused(Make make) {
  try {
    static_cast<void>(co_await make());
  } catch (const bh::UsageError& error) {
    co_return std::string_view(error.what()).starts_with("only a bulkhead::Task can await");
  }
  co_return false;
}

template <class Reference>
struct Gives : std::suspend_never {
  Reference await_resume() const { return static_cast<Reference>(*target); }
  std::remove_reference_t<Reference>* target;
};

/// Its awaiter is a temporary, which holds what it gives a reference to.
struct GivesItsOwn {
  struct Awaiter : std::suspend_never {
    const std::string& await_resume() const { return text; }
    std::string text = std::string(100, 'x');
  };
  Awaiter operator co_await() const { return {}; }
};

struct Nap {
  auto operator co_await() const { return bh::sleep_for(1us); }
};

}  // namespace

TEST_CASE("another library's coroutine gets a future's value, from any thread, in no job") {
  bh::Runtime rt(bh::Config{.io = {}});
  for (bh::Pool* pool : std::initializer_list<bh::Pool*>{nullptr, &rt.cpu(), &rt.blocking()}) {
    const bh::Promise<std::string> promise(rt.cpu());
    const auto start = [&] { return value_and_job(promise.future()); };
    auto waiter = pool != nullptr ? pool->run(start, {.name = "starter"}) : start();
    rt.run([&] { promise.set_value("value"); }, {.name = "producer"});
    CHECK(waiter.outcome.get() == "value");
  }
  const bh::Promise<std::string> ready(rt.cpu());
  ready.set_value("ready");
  CHECK(value_and_job(ready.future()).outcome.get() == "ready");
  auto late = rt.cpu().submit([] { return std::string(); }, {.timeout = 1ms, .delay = 1h});
  CHECK(times_out(std::move(late)).outcome.get());
}

TEST_CASE("another library's coroutine gets a value that comes after the runtime has ended") {
  std::optional<bh::Runtime> rt(test::workers(1));
  const bh::Promise<std::string> promise(rt->cpu());
  auto waiter = value_and_job(promise.future());
  rt.reset();
  promise.set_value("value");
  CHECK(waiter.outcome.get() == "value");
}

TEST_CASE("another library may destroy a coroutine that waits for a future") {
  test::Errors errors;
  bh::Runtime rt(errors.watch(test::workers(1)));
  const bh::Promise<std::string> promise(rt.cpu());
  value_and_job(promise.future()).coroutine.destroy();
  promise.set_error(std::make_exception_ptr(std::runtime_error("unheard")));
  REQUIRE(errors.all().size() == 1);
  CHECK(errors.all()[0].message == "unheard");
}

TEST_CASE("every other awaitable refuses another library's coroutine, in a job or outside") {
  bh::Runtime rt;
  bh::Channel<int> channel(0);
  bh::Mutex mutex;
  const auto check = [&](auto make) {
    CHECK(is_refused(make).outcome.get());
    CHECK(rt.run([&] { return is_refused(make); }).outcome.get());
  };
  check([] { return bh::sleep_for(1h); });
  check([] { return bh::yield(); });
  check([&] { return channel.receive(); });
  check([&] { return channel.send(1); });
  check([&] { return mutex.lock(); });
  check([&] { return rt.io().write_all(-1, "x"); });
  check([] { return bh::when_all([] {}, [] {}); });
  check([] { return bh::when_any(std::vector{+[] {}}); });
}

TEST_CASE("a foreign awaitable that gives a reference gives that reference") {
  bh::Runtime rt(test::workers(1));
  std::mutex immovable;
  rt.run([&]() -> bh::Task<> {
    const std::mutex& lvalue = co_await Gives<std::mutex&>{{}, &immovable};
    CHECK(&lvalue == &immovable);
    const std::mutex&& rvalue = co_await Gives<std::mutex&&>{{}, &immovable};
    CHECK(&rvalue == &immovable);
    const std::string copy = co_await GivesItsOwn();
    CHECK(copy == std::string(100, 'x'));
  });
}

TEST_CASE("a task may await a wrapper of one of the library's awaitables") {
  bh::Runtime rt(test::workers(1));
  CHECK_NOTHROW(rt.run(Nap()));
}
