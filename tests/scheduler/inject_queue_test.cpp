#include "runtime/scheduler/inject_queue.hpp"

#include <doctest/doctest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace {

struct Parcel {
  std::size_t sender = 0;
  std::size_t number = 0;
  std::atomic<int> takers{0};
  Parcel* next = nullptr;
};

std::atomic<int> live_blocks{0};

struct CountedBlocks : bulkhead::detail::QueueTraits {
  struct BlockBase {
    BlockBase() { ++live_blocks; }
    ~BlockBase() { --live_blocks; }
  };
};

using ParcelQueue = bulkhead::detail::InjectQueue<Parcel, &Parcel::next,
                                                  bulkhead::detail::NativeSync, CountedBlocks>;
using Parcels = bulkhead::detail::Fifo<Parcel, &Parcel::next>;

TEST_CASE("an inject queue frees the blocks of a burst, and keeps nothing for ended producers") {
  std::vector<Parcel> parcels(100'000);
  {
    ParcelQueue queue;
    for (std::size_t first = 0; first < parcels.size(); first += 1000) {
      std::jthread([&] {
        for (Parcel& parcel : std::span(parcels).subspan(first, 1000)) queue.push(parcel);
      }).join();
    }
    std::size_t in_order = 0;
    for (Parcel& parcel : parcels) in_order += queue.pop() == &parcel ? 1 : 0;
    CHECK(in_order == parcels.size());
    CHECK(queue.empty());
    CHECK(live_blocks == 1);
  }
  CHECK(live_blocks == 0);
}

TEST_CASE("a sweep removes the dead, and the rest stay ahead of later items") {
  std::vector<Parcel> parcels(4);
  ParcelQueue queue;
  for (Parcel& parcel : std::span(parcels).first(3)) queue.push(parcel);
  Parcels removed;
  queue.sweep([&](const Parcel& parcel) { return &parcel == &parcels[1]; }, removed);
  CHECK(removed.pop_front() == &parcels[1]);
  CHECK(removed.empty());
  CHECK_FALSE(queue.empty());
  queue.push(parcels[3]);
  for (const std::size_t index : {0, 2, 3}) CHECK(queue.pop() == &parcels[index]);
  CHECK(queue.empty());
}

TEST_CASE("threads that push, pop and sweep at once take each item once and in order") {
  constexpr std::size_t threads = 6;
  constexpr std::size_t each = 20'000;
  std::vector<Parcel> parcels(threads * each);
  ParcelQueue queue;
  std::atomic<std::size_t> left = parcels.size();
  std::atomic<int> faults = 0;
  const auto exchange = [&](std::size_t self) {
    std::vector<std::size_t> last(threads);
    const auto pop = [&] {
      Parcel* parcel = queue.pop();
      if (parcel == nullptr) return std::this_thread::yield();
      faults += ++parcel->takers != 1 || parcel->number <= last[parcel->sender] ? 1 : 0;
      last[parcel->sender] = parcel->number;
      --left;
    };
    for (std::size_t i = 0; i < each; ++i) {
      Parcel& parcel = parcels[self * each + i];
      parcel.sender = self;
      parcel.number = i + 1;
      queue.push(parcel);
      if (i % 4 != 0) pop();
      if (Parcels none; i % 5000 == 0) queue.sweep([](const Parcel&) { return false; }, none);
    }
    while (left != 0) pop();
  };
  {
    std::vector<std::jthread> all;
    for (std::size_t self = 0; self < threads; ++self) all.emplace_back(exchange, self);
  }
  CHECK(faults == 0);
  CHECK(queue.empty());
}

}  // namespace
