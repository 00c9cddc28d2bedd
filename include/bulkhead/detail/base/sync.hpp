#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "bulkhead/detail/base/compiler.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer's own names
extern "C" [[gnu::weak]] void __tsan_acquire(void* address);
extern "C" [[gnu::weak]] void __tsan_release(void* address);
// NOLINTEND(bugprone-reserved-identifier)

#if defined(__SANITIZE_THREAD__)
#define BULKHEAD_TSAN 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define BULKHEAD_TSAN 1
#endif
#endif

namespace bulkhead::detail {

inline constexpr std::size_t cache_line = 64;

inline constexpr auto relaxed = std::memory_order_relaxed;
inline constexpr auto acquire = std::memory_order_acquire;
inline constexpr auto release = std::memory_order_release;
inline constexpr auto acq_rel = std::memory_order_acq_rel;
inline constexpr auto seq_cst = std::memory_order_seq_cst;

// ThreadSanitizer in a user's program cannot see the atomics of a library built without it, so each
// hand-over of user data is also told to it by name. Instrumented code says nothing, and is judged
// on its real orderings. Always inlined, or the linker would keep one of the two versions for both.
#ifdef BULKHEAD_TSAN
[[gnu::always_inline]] inline void note_acquire(const void*) noexcept {}
[[gnu::always_inline]] inline void note_release(const void*) noexcept {}
#else
[[gnu::always_inline]] inline void note_acquire(const void* address) noexcept {
  if (__tsan_acquire != nullptr) [[unlikely]] {
    __tsan_acquire(const_cast<void*>(address));
  }
}
[[gnu::always_inline]] inline void note_release(const void* address) noexcept {
  if (__tsan_release != nullptr) [[unlikely]] {
    __tsan_release(const_cast<void*>(address));
  }
}
#endif

/// Starts to fetch memory that this thread is about to write. It need not be valid.
inline void prefetch(const void* start, std::size_t bytes) noexcept {
  for (std::size_t offset = 0; offset < bytes; offset += cache_line) {
    const std::uintptr_t line = reinterpret_cast<std::uintptr_t>(start) + offset;
#if defined(__x86_64__)
    asm("prefetchw (%0)" : : "r"(line));  // The builtin gives a read prefetch unless -march allows.
#else
    __builtin_prefetch(reinterpret_cast<const void*>(line), 1);
#endif
  }
}

/// What the lock-free protocols are written against. The model checker supplies its own.
struct NativeSync {
  template <class T>
  using Atomic = std::atomic<T>;
  using Word = std::atomic<std::uint32_t>;

  static void fence() noexcept { std::atomic_thread_fence(seq_cst); }

  /// A free fence that counts as a full one against `heavy_fence`, where the kernel has that.
  static void light_fence() noexcept { std::atomic_signal_fence(seq_cst); }
  static void heavy_fence() noexcept;
  static bool has_heavy_fence() noexcept;

  /// Sleeps if `word` still holds `value`. May return for no reason.
  static void wait(Word& word, std::uint32_t value) noexcept;
  /// Wakes all that sleep there, or one. Only the address is used, so `word` may be gone by now.
  static void wake(Word& word) noexcept;
  static void wake_one(Word& word) noexcept;

  /// Pauses a thread that waits for another to finish a few instructions, for the `tries`-th time.
  /// In the end it gives up the CPU, which the other may be waiting for.
  static void back_off(unsigned tries) noexcept;

  /// Marks where a protocol is most exposed to other threads. Test builds sometimes pause there.
  [[gnu::always_inline]] static void weak_point() noexcept {
#ifdef BULKHEAD_INJECT_YIELDS
    sometimes_yield();
#endif
  }
  static void sometimes_yield() noexcept;
};

/// A mutex of four bytes, for short sections. Its next owner may destroy it at once.
class Lock {
 public:
  void lock() noexcept {
    std::uint32_t expected = free;
    if (!state_.compare_exchange_strong(expected, held, acquire, relaxed)) contend();
    note_acquire(this);
  }

  bool try_lock() noexcept {
    std::uint32_t expected = free;
    if (!state_.compare_exchange_strong(expected, held, acquire, relaxed)) return false;
    note_acquire(this);
    return true;
  }

  void unlock() noexcept {
    note_release(this);
    if (state_.exchange(free, release) == contended) NativeSync::wake_one(state_);
  }

 private:
  enum : std::uint32_t { free, held, contended };
  void contend() noexcept;

  NativeSync::Word state_{free};
};

/// A `Lock` for what is seldom contended. Its waiters poll, so it is given back by a plain store,
/// which halves its cost. After a long section they may take tens of microseconds to notice.
class SpinLock {
 public:
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      contend();
    }
  }

  bool try_lock() noexcept {
    if (is_held_.exchange(true, acquire)) return false;  // Pairs with `unlock`.
    note_acquire(this);
    return true;
  }

  void unlock() noexcept {
    note_release(this);
    is_held_.store(false, release);
  }

 private:
  void contend() noexcept;

  std::atomic<bool> is_held_{false};
};

template <class Mutex>
class [[nodiscard]] Locked {
 public:
  explicit Locked(Mutex& lock) noexcept : lock_(lock) { lock_.lock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { lock_.unlock(); }

 private:
  Mutex& lock_;
};

/// Counts `leavers` out. Each releases its work to the last, for whom this is true. For the others,
/// whatever holds the count may be gone on return.
template <class Atomic>
[[gnu::always_inline]] inline bool is_last_out(Atomic& inside,
                                               typename Atomic::value_type leavers = 1) noexcept {
  note_release(&inside);
  if (inside.fetch_sub(leavers, acq_rel) != leavers) return false;
  note_acquire(&inside);
  return true;
}

class RefCount {
 public:
  void add() noexcept { count_.fetch_add(1, relaxed); }

  /// For an object that no other thread knows yet.
  void add_unshared() noexcept { count_.store(count_.load(relaxed) + 1, relaxed); }

  /// A hint: another owner may let go at any moment.
  bool is_shared() const noexcept { return count_.load(relaxed) != 1; }

  /// True for the last owner, who then sees all that the others wrote.
  bool drop() noexcept {
    note_release(this);
    if (count_.load(acquire) != 1 && count_.fetch_sub(1, acq_rel) != 1) return false;
    note_acquire(this);
    return true;
  }

 private:
  std::atomic<std::uint32_t> count_{1};
};

}  // namespace bulkhead::detail
