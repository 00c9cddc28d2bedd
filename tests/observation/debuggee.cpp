// Brings tasks and futures into each of their states, and stops for gdb_test.py.

#include <bulkhead/bulkhead.hpp>
#include <stdexcept>
#include <thread>

namespace bh = bulkhead;

extern "C" [[gnu::noinline]] void stop_here() { asm volatile(""); }

namespace {

bh::Task<int> leaf(bh::Event& never) {
  co_await never.wait();  // LEAF
  co_return 1;
}

bh::Task<> pair(bh::Event& never) {
  co_await bh::when_all(leaf(never), leaf(never));  // PAIR
}

bh::Task<> family(bh::Event& never) {
  const auto body = [&](bh::TaskGroup& group) -> bh::Task<> { co_await group.spawn(pair(never)); };
  co_await bh::with_task_group(body);  // FAMILY
}

bh::Task<> shielded(bh::Task<int>& inner) {
  const auto await_inner = [&]() -> bh::Task<int> {
    co_return co_await inner;  // INNER
  };
  co_await bh::shield(std::chrono::hours(1), await_inner);
}

std::uint64_t event_waits(const bh::Dump& dump) {
  std::uint64_t count = 0;
  for (const bh::JobInfo& job : dump.jobs) {
    for (const bh::AwaitInfo& await : job.awaits)
      count += await.what == "an event" ? await.count : 0;
  }
  return count;
}

}  // namespace

int main() {
  bh::Event never;
  bh::Runtime runtime({.cpu = {{.workers = 1}}, .io = {}, .blocking = {}});
  const bh::Task<int> empty_task;
  const bh::Task<int> fresh_task = leaf(never);
  bh::Task<int> waiting_task = leaf(never);
  const bh::Future<int> empty_future;
  bh::Future<void> pending = runtime.cpu().submit(family(never), {.name = "family\x1b"});
  bh::Future<void> other = runtime.cpu().submit(shielded(waiting_task));
  bh::Future<int> ready = runtime.cpu().submit([] { return 4711; });
  bh::Future<void> failed = runtime.cpu().submit([] { throw std::runtime_error("no"); });
  const bh::SharedFuture<int> empty_shared;
  const bh::SharedFuture<int> shared = runtime.cpu().submit([] { return 1234; }).share();
  while (event_waits(runtime.dump()) != 3 || !ready.ready() || !failed.ready() || !shared.ready()) {
    std::this_thread::yield();
  }
  runtime.run([] {});  // The worker has left every earlier turn.
  stop_here();
  never.set();
  pending.get();
  other.get();
  static_cast<void>(failed.result());
}
