#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "tests/support/runtime.hpp"

namespace {

std::atomic<int> misaligned_objects = 0;

void check_address(const void* address, std::size_t alignment) {
  // Volatile, or the compiler would take the alignment on trust.
  const volatile auto number = reinterpret_cast<std::uintptr_t>(address);
  if (number % alignment != 0) ++misaligned_objects;
}

template <std::size_t Alignment>
struct alignas(Alignment) Aligned {
  Aligned() { check_address(this, Alignment); }
  Aligned(const Aligned&) : Aligned() {}
  Aligned& operator=(const Aligned&) = default;
};

/// `Extra` bytes follow the aligned members, so that the frame's size need be no multiple of them.
template <class T, std::size_t Extra>
bh::Task<T> keep_across_await(T parameter) {
  T local;
  local = parameter;
  std::array<char, Extra> extra{};
  check_address(&extra, 1);
  co_await bh::yield();
  check_address(&extra, 1);
  check_address(&local, alignof(T));
  co_return local;
}

template <class T>
bh::Task<> make_frames() {
  std::vector<bh::Task<T>> tasks;
  for (int i = 0; i < 16; ++i) {
    tasks.push_back(keep_across_await<T, 1>(T()));
    tasks.push_back(keep_across_await<T, alignof(T) + 70>(T()));
  }
  co_await bh::when_all(std::move(tasks));
}

#ifdef __clang__  // GCC ignores `alignas` on a variable of a coroutine: see docs/installing.md.
template <std::size_t Alignment>
bh::Task<> keep_aligned_bytes() {
  alignas(Alignment) char bytes[10];
  check_address(bytes, Alignment);
  co_await bh::yield();
  check_address(bytes, Alignment);
}
#endif

}  // namespace

TEST_CASE_TEMPLATE("a task's locals, parameters and result are aligned", T, Aligned<32>,
                   Aligned<128>, Aligned<256>, Aligned<4096>) {
  misaligned_objects = 0;
  bh::Config config = test::workers(2);
  SUBCASE("on the heap") {}
  SUBCASE("in the arenas of several nodes") {
    config.machine =
        std::make_shared<bh::Machine>(bh::Machine::from_description("pack:2 numa:1 core:1 pu:1"));
  }
  bh::Runtime rt{config};
  for (int round = 0; round < 2; ++round) rt.run(make_frames<T>());  // Fresh, then reused.
#ifdef __clang__
  std::vector<bh::Task<>> tasks(16);
  for (bh::Task<>& task : tasks) task = keep_aligned_bytes<alignof(T)>();
  rt.run(bh::when_all(std::move(tasks)));
#endif
  CHECK(misaligned_objects == 0);
}

TEST_CASE_TEMPLATE("whatever else holds a user's type aligns it", T, Aligned<128>, Aligned<4096>) {
  misaligned_objects = 0;
  bh::Runtime rt{test::workers(2)};
  const bh::ContextKey<T> key;
  const auto second = [](const T&, const T& item) { return item; };
  for (int round = 0; round < 8; ++round) {
    const auto guard = key.set(T());
    rt.cpu().submit([item = T()] { return item; }).get();
    bh::Channel<T> channel(1);
    channel.blocking_send(T());
    CHECK(channel.blocking_receive().has_value());
    bh::WorkerLocal<T> locals;
    bh::PartitionedArray<T> array(rt.cpu(), 40);
    array.reduce(T(), [&](std::size_t i) { return array[i]; }, second);
    rt.run([&] {
      bh::parallel_reduce(0, 40, T(), [&](int) { return locals.local(); }, second);
      bh::parallel_scan(array.begin(), array.end(), array.begin(), second);
    });
    rt.run(bh::map_ordered(array, {.window = 3}, [](T& item) { return item; }, [](const T&) {}));
  }
  CHECK(misaligned_objects == 0);
}
