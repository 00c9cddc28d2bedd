// What the frame pool, the deques and the queues keep once a burst is over.

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "runtime/scheduler/frame_arenas.hpp"
#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"
#include "tests/support/skip.hpp"

namespace {

constexpr std::size_t burst = 1'000'000;
constexpr std::int64_t megabyte = 1 << 20;

std::int64_t resident_bytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

std::int64_t allocated_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

constexpr const char* needs_frame_pool =
    "frames come from the heap under a sanitizer, or without address space";

bool has_frame_pool() {
  using bh::detail::Pooled;
  Pooled::deallocate(Pooled::allocate(1), 1);
  return bh::detail::frame_cache.lists[0].first != nullptr && bh::detail::FrameArenas::reserve();
}

using Payload = std::array<char, 300>;

bh::Task<Payload> hold_bytes() { co_return Payload{}; }

TEST_CASE("the pages of a million jobs or frames go back to the system" * doctest::timeout(240)) {
  if (!has_frame_pool()) return test::skip(needs_frame_pool);
  bh::Config config{.cpu = {{.workers = 2, .capacity = burst}}, .io = {}, .blocking = {}};
  std::vector<bh::Task<Payload>> tasks(burst);
  const std::int64_t before = resident_bytes();
  std::int64_t peak = 0;
  const auto free_in_any_order = [&] {
    for (auto& task : tasks) task = hold_bytes();
    peak = resident_bytes();
    std::ranges::shuffle(tasks, std::mt19937_64(test::seed()));
    tasks.clear();
  };
  const auto check = [&] {
    CHECK(peak - before > 250 * megabyte);
    CHECK(resident_bytes() - before < 64 * megabyte);
  };

  SUBCASE("jobs that waited in a queue") {
    bh::Runtime rt{config};
    test::Blocker blocker(rt.cpu(), 2);
    for (std::size_t i = 0; i < burst; ++i) static_cast<void>(rt.cpu().post([] {}));
    peak = resident_bytes();
    blocker.open();
    rt.cpu().wait_idle();
    check();
  }
  SUBCASE("frames that end in any order") {
    bh::Runtime rt{config};
    rt.run(free_in_any_order);
    check();
  }
  SUBCASE("frames on one of several nodes") {
    config.machine =
        std::make_shared<bh::Machine>(bh::Machine::from_description("pack:2 numa:1 core:1 pu:1"));
    bh::Runtime rt{config};
    rt.run(free_in_any_order);
    check();
  }
}

template <std::size_t Bytes>
bh::Task<std::array<char, Bytes>> hold_buffer(std::array<char, Bytes> buffer) {
  co_return buffer;
}

TEST_CASE_TEMPLATE("the pages of large frames go back too", Size,
                   std::integral_constant<std::size_t, 1100>,
                   std::integral_constant<std::size_t, 9000>) {
  if (!has_frame_pool()) return test::skip(needs_frame_pool);
  std::vector<bh::Task<std::array<char, Size::value>>> tasks(200 * megabyte / Size::value);
  std::vector<std::unique_ptr<int>> survivors(tasks.size());  // These would pin the heap's pages.
  const std::int64_t before = resident_bytes();
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    tasks[i] = hold_buffer<Size::value>({});
    survivors[i] = std::make_unique<int>();
  }
  CHECK(resident_bytes() - before > 150 * megabyte);
  std::ranges::shuffle(tasks, std::mt19937_64(test::seed()));
  tasks.clear();
  CHECK(resident_bytes() - before < 80 * megabyte);
}

TEST_CASE("an idle worker frees a deque that a burst made large") {
  bh::Runtime rt{test::workers(1)};
  std::vector<bh::detail::Runnable> items(burst);
  const std::int64_t before = allocated_bytes();
  const std::int64_t peak = rt.run([&] {
    for (bh::detail::Runnable& item : items) {
      item.run = [](bh::detail::Runnable&) noexcept {};
      bh::detail::offer_runnable(item);
    }
    return allocated_bytes();
  });
  rt.run([] {});  // The worker turns to this only after all of the items.
  if (peak - before < 8 * megabyte) return test::skip("mallinfo2 does not see this allocator");
  test::until([&] { return allocated_bytes() - before < megabyte; });
}

}  // namespace
