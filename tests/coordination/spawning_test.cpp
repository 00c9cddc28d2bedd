// Children that spawn, and groups inside groups.

#include <malloc.h>

#include <algorithm>
#include <atomic>

#include "tests/support/runtime.hpp"
#include "tests/support/skip.hpp"

namespace {

std::size_t context_entries() {
  const bh::detail::ContextValues* values = bh::detail::current_context();
  return values != nullptr ? values->entries().size() : 0;
}

/// Awaits `work` in a child of a group of its own.
bh::Task<> in_inner_group(bh::Task<> work) {
  co_await bh::with_task_group({.limit = 1},
                               [&](bh::TaskGroup& inner) { return inner.spawn(std::move(work)); });
}

/// Each round posts the next from a group's child. The group may end before the next, or after.
struct RelayOfPosts {
  static constexpr int rounds = 50'000;

  bh::Task<> round(int number) {
    most_entries = std::max(most_entries, context_entries());
    if (number == 1000) early_heap = mallinfo2().uordblks;
    if (number == rounds) {
      late_heap = mallinfo2().uordblks;
      co_return;
    }
    co_await in_inner_group(post_next(number + 1));
  }

  bh::Task<> post_next(int number) {
    static_cast<void>(pool.post(round(number)));
    for (int i = 0; i < number % 7; ++i) co_await bh::yield();
  }

  bh::Pool& pool;
  std::size_t most_entries = 0;
  std::size_t early_heap = 0;
  std::size_t late_heap = 0;
};

}  // namespace

TEST_CASE("a child that spawns at the limit goes on when any other child ends") {
  bh::Runtime rt(test::workers(1));
  bh::Channel<int> brief(0);
  bh::Channel<int> lasting(0);
  std::atomic<int> spawned{0};
  auto accept = [&](bh::TaskGroup& group) -> bh::Task<> {
    co_await group.spawn(brief.receive());
    ++spawned;
    for (int i = 0; i < 3; ++i) {
      co_await group.spawn(lasting.receive());
      ++spawned;
    }
  };
  auto done = rt.cpu().submit(bh::with_task_group(
      {.limit = 2}, [&](bh::TaskGroup& group) { return group.spawn(accept(group)); }));
  auto settles_at = [&](int expected) {
    test::until([&] { return spawned >= expected; });
    for (int i = 0; i < 8; ++i) rt.run(bh::yield());
    CHECK(spawned == expected);
  };
  settles_at(1);
  brief.blocking_send(0);
  settles_at(2);
  lasting.blocking_send(0);
  settles_at(3);
  lasting.close();
  done.get();
}

TEST_CASE("children that all spawn at once, from inner groups too, leave the limit whole") {
  bh::Runtime rt(test::workers(3));
  for (const int limit : {1, 2, 5}) {
    std::atomic<int> visited{0};
    std::function<bh::Task<>(bh::TaskGroup&, int)> visit;
    visit = [&](bh::TaskGroup& group, int depth) -> bh::Task<> {
      ++visited;
      if (depth == 0) co_return;
      auto next = [&] { return group.spawn(visit(group, depth - 1)); };
      co_await in_inner_group(in_inner_group(next()));
      co_await bh::when_all(next(), bh::shield(1h, next()));
      co_await rt.cpu().submit(in_inner_group(next()));
    };
    bh::Channel<int> meeting(0);
    auto body = [&](bh::TaskGroup& group) -> bh::Task<> {
      for (int i = 0; i < limit; ++i) co_await group.spawn(visit(group, 4));
      // These end only if all of them run at once.
      for (int i = 0; i < limit; ++i) co_await group.spawn(meeting.receive());
      meeting.close();
    };
    rt.run(bh::with_task_group({.limit = static_cast<std::size_t>(limit)}, body));
    CHECK(visited == limit * 341);
  }
}

TEST_CASE("the children of a group inside the body wait for room, as the body does") {
  bh::Runtime rt(test::workers(1));
  int alive = 0;
  int most = 0;
  auto child = [&]() -> bh::Task<> {
    most = std::max(most, ++alive);
    for (int i = 0; i < 20; ++i) co_await bh::yield();
    --alive;
  };
  rt.run(bh::with_task_group({.limit = 2}, [&](bh::TaskGroup& outer) {
    return bh::with_task_group([&](bh::TaskGroup& inner) -> bh::Task<> {
      for (int i = 0; i < 10; ++i) co_await inner.spawn(outer.spawn(child));
    });
  }));
  CHECK(most == 2);
}

TEST_CASE("a child is recognised through a job from an inner group that has ended") {
  bh::Runtime rt(test::workers(1));
  bh::Channel<int> gate(0);
  bool ran = false;
  auto spawn_later = [&](bh::TaskGroup& group) -> bh::Task<> {
    co_await gate.receive();
    co_await in_inner_group(group.spawn([&] { ran = true; }));
  };
  auto child = [&](bh::TaskGroup& group) -> bh::Task<> {
    bh::Future<void> job;
    auto submit = [&]() -> bh::Task<> {
      job = rt.cpu().submit(spawn_later(group));
      co_return;
    };
    co_await in_inner_group(in_inner_group(submit()));
    gate.close();
    co_await std::move(job);
  };
  rt.run(bh::with_task_group({.limit = 1},
                             [&](bh::TaskGroup& group) { return group.spawn(child(group)); }));
  CHECK(ran);
}

TEST_CASE("a spawn that is stopped while it waits for room starts nothing and keeps nothing") {
  bh::Runtime rt(test::workers(1));
  bh::Channel<int> gate(0);
  int ran = 0;
  rt.run(bh::with_task_group({.limit = 1}, [&](bh::TaskGroup& group) -> bh::Task<> {
    co_await group.spawn(gate.receive());
    const auto first = co_await bh::when_any(group.spawn([&] { ran += 10; }), [] {});
    CHECK(std::get<0>(first.results).status() == bh::Status::cancelled);
    gate.close();
    co_await group.spawn([&] { ++ran; });
  }));
  CHECK(ran == 1);
}

TEST_CASE("groups inside groups add one entry to the context in all") {
  bh::Runtime rt(test::workers(1));
  bh::Context innermost;
  std::function<bh::Task<>(int)> nest = [&](int levels) -> bh::Task<> {
    REQUIRE(context_entries() <= 1);
    if (levels > 0) co_return co_await in_inner_group(nest(levels - 1));
    innermost = bh::Context::current();
  };
  rt.run(nest(100'000));
  CHECK(innermost.entries().empty());
}

TEST_CASE("jobs that post their successors from a group hold constant memory") {
  bh::Runtime rt(test::workers(1));
  RelayOfPosts relay{rt.cpu()};
  REQUIRE(rt.cpu().post(relay.round(0)) == bh::Status::ok);
  rt.cpu().wait_idle();
  CHECK(relay.most_entries == 1);
  if (relay.early_heap == 0) return test::skip("this allocator does not say what is in use");
  CHECK(relay.late_heap < relay.early_heap + 8 * std::size_t{RelayOfPosts::rounds});
}
