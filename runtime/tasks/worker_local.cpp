#include <algorithm>
#include <bit>
#include <memory>
#include <mutex>
#include <vector>

#include "bulkhead/node_memory.hpp"
#include "bulkhead/worker_local.hpp"
#include "runtime/pools/services.hpp"
#include "runtime/topology/pages.hpp"

namespace bulkhead::detail {
namespace {

/// Hands out the numbers of ended threads again, so that tables stay as small as the peak.
class ThreadNumber {
 public:
  ThreadNumber() {
    Numbers& numbers = all();
    const std::lock_guard locked(numbers.lock);
    if (numbers.free.empty()) {
      numbers.free.reserve(std::bit_ceil(numbers.issued + 1));
      value = numbers.issued++;
    } else {
      value = numbers.free.back();
      numbers.free.pop_back();
    }
  }

  ~ThreadNumber() {
    const std::lock_guard locked(all().lock);
    all().free.push_back(value);
  }

  std::size_t value;

 private:
  struct Numbers {
    std::mutex lock;
    std::size_t issued = 0;
    std::vector<std::size_t> free;
  };

  static Numbers& all() {
    static Numbers& numbers = *new Numbers;  // Threads may end after static destructors have run.
    return numbers;
  }
};

}  // namespace

std::pmr::memory_resource* nearby_memory() {
  const Services* services = this_thread.services;
  const int node = current_node();
  if (services == nullptr || services->node_ids.size() < 2 || has_imposed_memory_policy() ||
      std::ranges::count(services->node_ids, node) == 0) {
    return std::pmr::new_delete_resource();
  }
  return node_memory(node);
}

ThreadTable::~ThreadTable() {
  for (const auto& segment : segments_) delete[] segment.load(relaxed);
}

void*& ThreadTable::own_slot() {
  thread_local const ThreadNumber number;
  const auto level = std::bit_width((number.value + 1) >> 1);
  const std::size_t size = std::size_t{1} << level;
  std::atomic<void**>& segment = segments_[level];
  void** slots = segment.load(acquire);  // Pairs with the CAS below.
  if (slots == nullptr) {
    auto fresh = std::make_unique<void*[]>(size);
    note_release(&segment);
    if (segment.compare_exchange_strong(slots, fresh.get(), acq_rel)) slots = fresh.release();
  }
  note_acquire(&segment);
  return slots[number.value + 1 - size];
}

}  // namespace bulkhead::detail
