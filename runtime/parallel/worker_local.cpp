#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <memory>
#include <optional>

#include "bulkhead/node_memory.hpp"
#include "bulkhead/worker_local.hpp"
#include "runtime/base/thread_key.hpp"
#include "runtime/services/services.hpp"
#include "runtime/topology/pages.hpp"

namespace bulkhead::detail {
namespace {

/// A number that is one thread's for life, and then a later thread's, so that tables stay as small
/// as the peak. No destructor can give it back, since another may follow that one. So the thread
/// holds a robust mutex, which the kernel releases after the thread's last instruction.
class ThreadNumber {
 public:
  static std::size_t own() {
    static constinit thread_local ThreadNumber* number = nullptr;
    if (number == nullptr) [[unlikely]] {
      number = take();
    }
    if (__tsan_release != nullptr) [[unlikely]] {
      number->note_release_at_end();
    }
    return number->value_;
  }

 private:
  ThreadNumber() noexcept {
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&held_, &robust);
    pthread_mutexattr_destroy(&robust);
    try_hold();
  }

  static ThreadNumber* take() {
    // Never freed: the kernel writes to a number when its thread ends.
    static constinit std::atomic<ThreadNumber*> highest{nullptr};
    ThreadNumber* top = highest.load(acquire);  // Pairs with the CAS below.
    note_acquire(&highest);
    for (ThreadNumber* number = top; number != nullptr; number = number->lower_) {
      if (number->try_hold()) return number;
    }
    auto* fresh = new ThreadNumber;
    note_release(&highest);
    do {
      fresh->lower_ = top;
      fresh->value_ = top != nullptr ? top->value_ + 1 : 0;
    } while (!highest.compare_exchange_weak(top, fresh, acq_rel, acquire));
    return fresh;
  }

  bool try_hold() noexcept {
    const int error = pthread_mutex_trylock(&held_);
    if (error != 0 && error != EOWNERDEAD) return false;
    if (error == EOWNERDEAD) pthread_mutex_consistent(&held_);
    if (__tsan_acquire != nullptr) __tsan_acquire(this);
    return true;
  }

  /// ThreadSanitizer cannot see the kernel's release. A key that is set at each use is destroyed
  /// after the last, even if that was in another key's destructor.
  void note_release_at_end() noexcept {
    static const std::optional<pthread_key_t> key = make_thread_key(__tsan_release);
    if (key) pthread_setspecific(*key, this);
  }

  ThreadNumber* lower_ = nullptr;
  std::size_t value_ = 0;
  pthread_mutex_t held_{};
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
  const std::size_t number = ThreadNumber::own();
  const auto level = std::bit_width((number + 1) >> 1);
  const std::size_t size = std::size_t{1} << level;
  std::atomic<void**>& segment = segments_[level];
  void** slots = segment.load(acquire);  // Pairs with the CAS below.
  if (slots == nullptr) {
    auto fresh = std::make_unique<void*[]>(size);
    note_release(&segment);
    if (segment.compare_exchange_strong(slots, fresh.get(), acq_rel)) slots = fresh.release();
  }
  note_acquire(&segment);
  return slots[number + 1 - size];
}

}  // namespace bulkhead::detail
