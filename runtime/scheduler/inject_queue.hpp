#pragma once

#include <mutex>
#include <span>
#include <utility>

#include "bulkhead/detail/base/list.hpp"
#include "bulkhead/detail/base/sync.hpp"
#include "runtime/scheduler/block_queue.hpp"

namespace bulkhead::detail {

/// Carries work from any thread to any other, first in, first out. It never refuses an item, and
/// its memory follows its length. Only a sweep, a walk or a lack of memory makes anybody take a
/// lock.
///
/// Invariant: the items in `aside_` are older than those in `blocks_`, which is held whenever there
/// are any. So the queue never looks empty while it holds an item, and no consumer overtakes a
/// sweep. `Next` is written only for the items that are set aside.
template <class T, T* T::* Next, class Sync = NativeSync, class Traits = QueueTraits>
class InjectQueue {
 public:
  /// Serves as the producer's fence: a thread that announces its sleep, fences and finds the queue
  /// `empty` is seen by a sequentially consistent load after this. The items may be gone on return.
  void push(std::span<T* const> items) noexcept {
    if (const auto rest = blocks_.push(items); !rest.empty()) [[unlikely]] {
      push_aside(rest);
    }
  }

  void push(T& item) noexcept {
    T* one = &item;
    push({&one, 1});
  }

  /// May be false a little early, during a push, or a little late, during a sweep.
  bool empty() const noexcept { return blocks_.empty(); }

  /// May fail while `empty` is false: ask again.
  T* pop() noexcept {
    if (T* item = blocks_.pop()) return item;
    return blocks_.is_held() ? pop_aside() : nullptr;
  }

  /// Moves the items that are `dead` to `removed`, keeping the others in order. No consumer can
  /// take an item while `dead` looks at it, and `dead` must not use the queue.
  template <class Dead>
  void sweep(Dead&& dead, Fifo<T, Next>& removed) noexcept {
    if (empty()) return;
    const std::lock_guard locked(lock_);
    set_all_aside();
    visited_ = nullptr;
    for (auto all = std::exchange(aside_, {}); T* item = all.pop_front();) {
      (dead(*item) ? removed : aside_).push_back(*item);
    }
    if (aside_.empty()) blocks_.let_go();
  }

  /// Visits each item that was pushed before this call and is not taken first, some perhaps twice.
  /// Consumers wait for at most `step` visits, after which it calls `pause` without the lock. One
  /// thread at a time may call this, and `visit` must not use the queue.
  template <class Visit, class Pause>
  void walk(std::size_t step, Visit&& visit, Pause&& pause) noexcept {
    if (empty()) return;
    for (const std::uint64_t end = blocks_.end(); visit_next(step, end, visit);) pause();
  }

 private:
  /// False once there is no more to visit.
  bool visit_next(std::size_t count, std::uint64_t end, auto& visit) noexcept {
    const std::lock_guard locked(lock_);
    if (aside_.empty()) blocks_.hold();
    for (; count != 0; --count) {
      T* next = visited_ != nullptr ? visited_->*Next : aside_.front();
      if (next == nullptr) {
        next = blocks_.pop_held(end);
        if (next != nullptr) aside_.push_back(*next);
      }
      visited_ = next;
      if (next == nullptr) break;
      visit(*next);
    }
    if (aside_.empty()) blocks_.let_go();
    return count == 0;
  }

  void set_all_aside() noexcept {
    if (aside_.empty()) blocks_.hold();
    const std::uint64_t end = blocks_.end();
    while (T* item = blocks_.pop_held(end)) aside_.push_back(*item);
  }

  [[gnu::noinline]] void push_aside(std::span<T* const> items) noexcept {
    {
      const std::lock_guard locked(lock_);
      set_all_aside();  // The producer's earlier items may be among them.
      for (T* item : items) aside_.push_back(*item);
    }
    Sync::fence();  // In place of the claim in `BlockQueue::push`.
  }

  [[gnu::noinline]] T* pop_aside() noexcept {
    const std::lock_guard locked(lock_);
    T* item = aside_.pop_front();
    if (item == nullptr) return blocks_.pop();
    if (item == visited_) visited_ = nullptr;
    if (aside_.empty()) blocks_.let_go();
    return item;
  }

  BlockQueue<T, Sync, Traits> blocks_;
  typename Traits::Mutex lock_;  // Guards the next two, and the holding of `blocks_`.
  Fifo<T, Next> aside_;
  T* visited_ = nullptr;  // How far a walk has come in `aside_`. Null: it goes on at the front.
};

}  // namespace bulkhead::detail
