#pragma once

#include <concurrentqueue.h>
#include <sched.h>

#include <array>
#include <cstdint>
#include <span>

#include "bulkhead/detail/base/list.hpp"
#include "bulkhead/detail/base/sync.hpp"
#include "bulkhead/detail/scheduler/steal_deque.hpp"

namespace bulkhead::detail {

/// A lock-free queue that carries work from any thread, in order for each producer. It never
/// refuses an item, and unlike the ConcurrentQueue inside, it can tell that it is empty.
///
/// Invariant: an item counts in `pushed_` before it can be taken, and in `popped_` only after. So
/// the lane never looks empty while it holds an item. A consumer counts itself in `popped_` and
/// then reads `detours_`, and a sweep does the reverse, so no consumer overtakes the items being
/// swept.
template <class T, T* T::* Next>
class InjectQueue {
  /// Every access is ordered by itself, because ConcurrentQueue before 1.0.5 does not order the
  /// reuse of a block after all of its readers.
  class Cell {
   public:
    Cell(T* item = nullptr) noexcept { set(item); }
    Cell(const Cell& other) noexcept { set(other.get()); }
    Cell& operator=(const Cell& other) noexcept {  // NOLINT(bugprone-unhandled-self-assignment)
      set(other.get());
      return *this;
    }
    T* get() const noexcept { return __atomic_load_n(&item_, __ATOMIC_ACQUIRE); }

   private:
    void set(T* item) noexcept { __atomic_store_n(&item_, item, __ATOMIC_RELEASE); }
    T* item_;
  };

  static constexpr std::size_t batch_size = 32;

  // Counts go up in steps of `one_item`, and wrap. Below that, `popped_` counts consumers at work.
  static constexpr std::uint64_t one_item = 1 << 16;
  static std::int64_t items_between(std::uint64_t popped, std::uint64_t pushed) noexcept {
    return static_cast<std::int64_t>(pushed - (popped & -one_item)) / std::int64_t{one_item};
  }

  enum : unsigned { has_aside = 1, one_sweep = 2 };

  struct Traits : moodycamel::ConcurrentQueueDefaultTraits {
    // How long a busy producer can keep a reader from the others.
    static const std::uint32_t EXPLICIT_CONSUMER_CONSUMPTION_QUOTA_BEFORE_ROTATE = 32;
  };

 public:
  /// One consumer's place in the rotation over producers.
  class Reader {
   public:
    Reader(InjectQueue& lane) : token_(lane.queue_) {}

   private:
    friend class InjectQueue;
    moodycamel::ConsumerToken token_;
  };

  /// Its write to `pushed_` is sequentially consistent, and serves as the producer's fence.
  void push(std::span<T* const> items) noexcept {
    for (T* item : items) note_release(item);
    pushed_.fetch_add(items.size() * one_item, seq_cst);
    NativeSync::weak_point();
    const bool queued = items.size() == 1 ? queue_.enqueue(Cell(items[0]))
                                          : queue_.enqueue_bulk(items.begin(), items.size());
    if (!queued) [[unlikely]] {
      const Locked locked(lock_);
      for (T* item : items) set_aside(*item);
    }
    NativeSync::weak_point();
  }

  void push(T& item) noexcept {
    T* one = &item;
    push({&one, 1});
  }

  bool empty() const noexcept {
    const std::uint64_t popped = popped_.load(seq_cst);
    if (items_between(popped, pushed_seen_.load(relaxed)) > 0) return false;
    const std::uint64_t pushed = pushed_.load(seq_cst);
    if (items_between(popped, pushed) <= 0) return true;
    pushed_seen_.store(pushed, relaxed);
    return false;
  }

  /// May fail while `empty` is false: ask again. Without a reader, a short producer can starve.
  T* pop(Reader* reader) noexcept {
    if (empty()) return nullptr;
    popped_.fetch_add(1, seq_cst);
    if (detours_.load(seq_cst) != 0) [[unlikely]] {
      popped_.fetch_sub(1, release);  // Pairs with `sweep`.
      return pop_locked();
    }
    T* item = dequeue(reader);
    popped_.fetch_add((item != nullptr ? one_item : 0) - 1, release);  // Pairs with `sweep`.
    return item;
  }

  /// Moves the items that are `dead` to `removed`, keeping the others in order. No consumer can
  /// take an item while `dead` looks at it.
  template <class Dead>
  void sweep(Dead&& dead, Fifo<T, Next>& removed) noexcept {
    detours_.fetch_add(one_sweep, seq_cst);
    while (popped_.load(seq_cst) % one_item != 0) sched_yield();
    const Locked locked(lock_);
    std::int64_t left = items_between(popped_.load(relaxed), pushed_.load(relaxed));
    for (auto older = std::exchange(aside_, {}); left > 0 || !older.empty(); --left) {
      T* item = older.empty() ? dequeue(nullptr) : older.pop_front();
      if (item == nullptr) break;
      if (dead(*item)) {
        removed.push_back(*item);
        popped_.fetch_add(one_item, relaxed);
      } else {
        set_aside(*item);
      }
    }
    detours_.fetch_sub(one_sweep, release);  // Pairs with the load in `pop`.
  }

 private:
  T* dequeue(Reader* reader) noexcept {
    if (reader != nullptr && front_.empty() && is_long()) refill_front(*reader);
    T* item = nullptr;
    while (item == nullptr && !front_.empty()) item = front_.steal([] { return true; });
    if (item == nullptr) {
      Cell cell;
      reader != nullptr ? queue_.try_dequeue(reader->token_, cell) : queue_.try_dequeue(cell);
      item = cell.get();
    }
    if (item != nullptr) note_acquire(item);
    return item;
  }

  bool is_long() const noexcept {
    return items_between(popped_.load(relaxed), pushed_seen_.load(relaxed)) >= 4;
  }

  /// Moves a batch to where any consumer can take it without touching the producers' cache lines,
  /// and fetches its items meanwhile. Whoever finds another at this goes to the queue itself.
  void refill_front(Reader& reader) noexcept {
    if (refilling_.exchange(true, acquire)) return;  // Pairs with the store below.
    std::array<Cell, batch_size> cells;
    const std::size_t count =
        front_.empty() ? queue_.try_dequeue_bulk(reader.token_, cells.begin(), batch_size) : 0;
    for (const Cell& cell : std::span(cells).first(count)) {
      prefetch(cell.get(), sizeof(T) + cache_line);
      try {
        front_.push(cell.get());
      } catch (const std::bad_alloc&) {
        const Locked locked(lock_);
        set_aside(*cell.get());
      }
    }
    refilling_.store(false, release);
  }

  void set_aside(T& item) noexcept {
    if (aside_.empty()) detours_.fetch_or(has_aside, relaxed);
    aside_.push_back(item);
  }

  T* pop_locked() noexcept {
    const Locked locked(lock_);
    T* item = aside_.pop_front();
    if (aside_.empty()) detours_.fetch_and(~has_aside, relaxed);
    if (item == nullptr) item = dequeue(nullptr);
    if (item != nullptr) popped_.fetch_add(one_item, relaxed);
    return item;
  }

  alignas(cache_line) std::atomic<std::uint64_t> pushed_{0};
  alignas(cache_line) std::atomic<std::uint64_t> popped_{0};
  std::atomic<unsigned> detours_{0};  // While not 0, consumers go by way of the lock.
  Lock lock_;
  // Older than the rest: survivors of a sweep, or pushes that lacked memory.
  Fifo<T, Next> aside_;
  mutable std::atomic<std::uint64_t> pushed_seen_{0};  // Never ahead of `pushed_`.
  std::atomic<bool> refilling_{false};                 // Its holder owns `front_`.
  StealDeque<T, NativeSync, batch_size> front_;
  alignas(cache_line) moodycamel::ConcurrentQueue<Cell, Traits> queue_{0};
};

}  // namespace bulkhead::detail
