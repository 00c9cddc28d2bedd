#include "tests/io/support.hpp"

#ifdef TEST_HAS_ASIO
#include <future>

#include "manual_asio.inc"

// An exception that crosses between threads is counted in libstdc++, where ThreadSanitizer cannot
// see what orders its destruction.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's own name
extern "C" const char* __tsan_default_suppressions() {
  return "race:exception_ptr::_M_release\n"
         "race:std::runtime_error::~runtime_error\n"
         "race:std::system_error::~system_error\n";
}

namespace {

using namespace test;
using bh::asio::use_task;
using Tcp = asio::ip::tcp;

/// A context on two threads, and a connection between its socket and one of Bulkhead's.
struct BothSides {
  BothSides() {
    const bh::Listener listener = rt.run(rt.io().listen(any_port()));
    theirs.connect({asio::ip::address_v4::loopback(), listener.local_address().port()});
    ours = rt.run(listener.accept());
    for (std::jthread& thread : threads) thread = std::jthread([this] { context.run(); });
  }
  BothSides(const BothSides&) = delete;
  BothSides& operator=(const BothSides&) = delete;
  ~BothSides() { context.stop(); }

  std::shared_ptr<bh::ManualClock> clock = std::make_shared<bh::ManualClock>();
  bh::Runtime rt{{.cpu = {{.workers = 2}}, .clock = clock}};
  asio::io_context context;
  asio::executor_work_guard<asio::io_context::executor_type> busy{context.get_executor()};
  Tcp::socket theirs{context};
  bh::Socket ours;
  std::array<std::jthread, 2> threads;
};

TEST_CASE_FIXTURE(BothSides, "each side awaits the other, and goes on in its own threads") {
  CHECK(asio::co_spawn(context, count_words(rt.cpu(), "a b c"), asio::use_future).get() == 3);
  rt.run(ours.send_all("hello"));
  CHECK(rt.run(read_greeting(theirs)) == "hello");

  std::promise<bool> is_in_asio;
  bh::asio::async_wait(
      rt.cpu().submit([] {}), asio::bind_executor(context, [&](const std::exception_ptr& error) {
        is_in_asio.set_value(!error && context.get_executor().running_in_this_thread());
      }));
  CHECK(is_in_asio.get_future().get());
  CHECK(rt.run([&]() -> bh::Task<bool> {
    co_await asio::post(context, use_task);
    co_return bh::this_task::pool_name() == "cpu" &&
        !context.get_executor().running_in_this_thread();
  }));
}

asio::awaitable<int> await_future(bh::Future<int> future) {
  co_return co_await bh::asio::async_wait(std::move(future), asio::use_awaitable);
}

TEST_CASE_FIXTURE(BothSides, "errors cross in both directions") {
  const auto failing = [&] {
    return await_future(rt.cpu().submit([]() -> int { throw std::range_error("far"); }));
  };
  CHECK_THROWS_AS(asio::co_spawn(context, failing(), asio::use_future).get(), std::range_error);
  CHECK_THROWS_AS(rt.run(asio::co_spawn(context, failing(), use_task)), std::range_error);
  CHECK_THROWS_AS(bh::asio::async_wait(bh::Future<int>(), asio::detached), bh::UsageError);
  ours.close();
  CHECK(error_of<std::system_error>(rt, read_greeting(theirs)).code() == asio::error::eof);
}

TEST_CASE_FIXTURE(BothSides, "a deadline cancels Asio's operation, and says how far it came") {
  std::string buffer(8, ' ');
  rt.run(ours.send_all("abc"));
  until([&] { return theirs.available() == 3; });
  auto reading =
      rt.cpu().submit(asio::async_read(theirs, asio::buffer(buffer), use_task), {.timeout = 1s});
  until([&] { return theirs.available() == 0; });
  clock->advance(1s);
  CHECK(error_of<bh::TimedOut>(rt, std::move(reading)).bytes_done() == 3);
  rt.run(ours.send_all("next"));
  CHECK(rt.run(read_greeting(theirs)) == "next");
}

TEST_CASE_FIXTURE(BothSides, "a cancel passes through Asio's coroutine to the job that it awaits") {
  std::latch started(1);
  std::atomic<bool> saw_stop{false};
  auto inner = rt.cpu().submit([&]() -> bh::Task<int> {
    started.count_down();
    saw_stop = (co_await bh::as_result(bh::sleep_for(1h))).status() == bh::Status::cancelled;
    co_return 7;
  });
  std::latch awaiting(1);
  const auto middle = [&]() -> asio::awaitable<int> {
    awaiting.count_down();
    co_return co_await bh::asio::async_wait(std::move(inner), asio::use_awaitable);
  };
  auto outer = rt.cpu().submit(asio::co_spawn(context, middle, use_task));
  started.wait();
  awaiting.wait();
  outer.cancel();
  CHECK(outer.get() == 7);  // A result that came anyway is kept.
  CHECK(saw_stop);
}

TEST_CASE_FIXTURE(BothSides, "a cancel does not race a coroutine that is busy on another thread") {
  for (int round = 0; round < 200; ++round) {
    std::atomic<int> waits{0};
    const auto busy_loop = [&]() -> asio::awaitable<void> {
      for (asio::steady_timer timer(co_await asio::this_coro::executor);; ++waits) {
        timer.expires_after(0s);
        co_await timer.async_wait(asio::use_awaitable);
      }
    };
    auto running = rt.cpu().submit(asio::co_spawn(context, busy_loop, use_task));
    until([&] { return waits > 0; });
    running.cancel();
    CHECK(running.result().status() == bh::Status::cancelled);
  }
}

TEST_CASE_FIXTURE(BothSides, "a byte is never lost to a cancel that races it") {
  std::mt19937_64 random(seed());
  for (int round = 0; round < 300; ++round) {
    char byte = 0;
    const auto read = [&] { return theirs.async_read_some(asio::buffer(&byte, 1), use_task); };
    auto reading = rt.cpu().submit(read());
    const bool cancels_first = random() % 2 == 0;
    if (cancels_first) reading.cancel();
    REQUIRE(write(ours.fd(), "x", 1) == 1);
    reading.cancel();
    if (!reading.result()) CHECK(rt.run(read()) == 1);
    CHECK(byte == 'x');
  }
}

TEST_CASE("a cancel ends a task whose context is not running") {
  bh::Runtime rt{workers(1)};
  asio::io_context context;
  auto waiting = rt.cpu().submit(asio::post(context, use_task));
  rt.run([] {});
  waiting.cancel();
  CHECK(waiting.result().status() == bh::Status::cancelled);
  context.run();
}

TEST_CASE("a task is cancelled if Asio's context is destroyed under it") {
  bh::Runtime rt{workers(1)};
  std::optional<asio::io_context> context(std::in_place);
  auto waiting = rt.cpu().submit(asio::post(*context, use_task));
  rt.run([] {});  // The only worker has then suspended the task.
  context.reset();
  CHECK_THROWS_AS(waiting.get(), bh::Cancelled);
}

}  // namespace
#else
TEST_CASE("the bridge to Asio") { test::skip("Asio is not installed"); }
#endif
