// A plug-in with far more thread-local data than the loader keeps in reserve.

#include <array>
#include <bulkhead/bulkhead.hpp>
#include <coroutine>
#include <stdexcept>
#include <thread>

#include "interface.hpp"

namespace bh = bulkhead;
using namespace std::chrono_literals;

namespace {

thread_local std::array<volatile char, 65536> scratch;

void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

void check_in_job() {
  bh::WorkerLocal<int> visits;
  const auto visit = [&](int i) {
    scratch[i] = 1;
    ++visits.local();
    return i;
  };
  expect(bh::parallel_reduce(0, 1000, 0, visit, std::plus()) == 499'500, "a loop");
}

bh::Task<> check_in_task() {
  co_await bh::yield();
  check_in_job();
  bh::Channel<int> channel(0);
  const auto [sent, received] = co_await bh::when_all(channel.send(7), channel.receive());
  expect(received == 7, "a channel");
  bool timed_out = false;
  try {
    co_await bh::with_timeout(1ms, bh::sleep_for(1h));
  } catch (const bh::TimedOut&) {
    timed_out = true;
  }
  expect(timed_out, "a timeout");
}

/// A coroutine that is resumed by hand, so that it changes threads for certain.
struct Wanderer {
  struct promise_type {
    Wanderer get_return_object() { return {Handle::from_promise(*this)}; }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    std::suspend_always final_suspend() const noexcept { return {}; }
    void return_void() const noexcept {}
    void unhandled_exception() const noexcept { std::terminate(); }
  };
  using Handle = std::coroutine_handle<promise_type>;
  Handle coroutine;
};

Wanderer wander(const void*& state) {
  for (;;) {
    state = &bh::detail::this_thread;
    co_await std::suspend_always();
  }
}

// In a plug-in the address takes a call, which a compiler would like to make only once.
void check_thread_locals() {
  const void* seen = nullptr;
  const Wanderer wanderer = wander(seen);
  bool followed = false;
  std::thread([&] {
    wanderer.coroutine.resume();
    followed = seen == &bh::detail::this_thread;
  }).join();
  wanderer.coroutine.destroy();
  expect(followed, "a thread-local after co_await");
}

}  // namespace

const Guest* plugin_guest() {
  static constexpr Guest guest{
      .check_in_job = check_in_job,
      .check_on_pool = [](void* pool) { static_cast<bh::CpuPool*>(pool)->run(check_in_task()); },
      .check_on_own_runtime = [] { bh::Runtime().run(check_in_task()); },
      .check_thread_locals = check_thread_locals,
      .library_code = [] { return reinterpret_cast<void*>(&bh::detail::throw_empty_window); },
  };
  return &guest;
}
