#pragma once

#include <cstdint>
#include <new>
#include <optional>
#include <utility>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/shards.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// What the model checker replaces, to reach the rare paths of a counter with a few units.
struct CounterTraits {
  static constexpr std::int64_t batch = 32;   ///< A cache gets this many, and holds twice that.
  static constexpr std::int64_t ample = 256;  ///< With fewer free, no cache opens or is refilled.
  static constexpr unsigned collisions = 8;   ///< Caches take kilobytes, so this many come first.
  using Mutex = Lock;
  template <class T>
  using Caches = Shards<T>;
};

/// An exact count of free units, which threads take and give back without sharing a cache line.
///
/// It starts as one word. Once threads collide there and units are ample, each keeps some in a
/// cache of its own. A `try` may fail although there are units; an `Exact` then has the answer.
///
/// Invariant: each free unit is in the word, in one open cache, or with the holder of the lock.
/// Caches open and trade with the word only under the lock, and only while the word says `cached`.
/// An `Exact` marks the word `counting` and closes every cache. A `try` waits that out, and fails
/// if the word is left `held`.
///
/// Every update of the word or a cache is sequentially consistent, so what was done before a unit
/// came back is seen by whoever takes it.
template <class Sync = NativeSync, class Traits = CounterTraits>
class PermitCounter {
  using Count = typename Sync::template Atomic<std::int64_t>;

 public:
  /// The most that may be free, unless the counter is held.
  static constexpr std::int64_t most = std::int64_t{1} << 60;

  explicit PermitCounter(std::int64_t free = 0) noexcept : word_(free * one) {}
  PermitCounter(const PermitCounter&) = delete;
  PermitCounter& operator=(const PermitCounter&) = delete;

  /// Whoever gave the last unit back may still be letting go of the lock.
  ~PermitCounter() {
    lock_.lock();
    delete caches_.load(relaxed);
    lock_.unlock();
  }

  [[gnu::always_inline]] bool try_take(std::int64_t units) noexcept {
    std::int64_t word = word_.load(relaxed);
    return ((word & flags) == 0 && word >= units * one && lower(word_, word, word - units * one)) ||
           try_add_slowly(-units, units);
  }

  /// It fails if fewer than `least` were free. Then somebody may have been refused.
  [[gnu::always_inline]] bool try_give_back(std::int64_t units, std::int64_t least = 0) noexcept {
    std::int64_t word = word_.load(relaxed);
    return ((word & flags) == 0 && word >= least * one && raise(word_, word, word + units * one)) ||
           try_add_slowly(units, least);
  }

  // These two are one instruction, and succeed only if none is free afterwards, or was before.
  [[gnu::always_inline]] bool try_take_last(std::int64_t units) noexcept {
    std::int64_t word = units * one;
    return lower(word_, word, 0);
  }
  [[gnu::always_inline]] bool try_give_back_first(std::int64_t units) noexcept {
    std::int64_t word = 0;
    return raise(word_, word, units * one);
  }

  /// Whether a `try_take` or an `Exact` could find a unit.
  bool may_have_free() const noexcept {
    const std::int64_t word = word_.load(seq_cst);
    return word >= one || (word & flags) != 0;
  }

  /// The free units that are in no cache. Nothing if there are no caches.
  std::optional<std::int64_t> outside_caches() const noexcept {
    const std::int64_t word = word_.load(relaxed);
    return (word & flags) == cached ? std::optional(word >> flag_bits) : std::nullopt;
  }

  /// The free units, without closing the caches. Exact unless some move meanwhile.
  std::int64_t free() const noexcept {
    if (const std::int64_t word = word_.load(seq_cst); (word & flags) == 0) return word / one;
    lock_.lock();
    const std::int64_t word = word_.load(seq_cst);
    std::int64_t sum = (word & held) != 0 ? held_free_ : word >> flag_bits;
    if ((word & cached) != 0) {
      for (const Cache& cache : caches_.load(relaxed)->in_use()) {
        if (const std::int64_t units = cache.units.load(seq_cst); units > 0) sum += units;
      }
    }
    lock_.unlock();
    return sum;
  }

  /// Holds the lock, and all the free units. The lock may guard more of its owner's state.
  class [[nodiscard]] Exact {
   public:
    explicit Exact(PermitCounter& counter) noexcept : free(counter.held_free_), self_(counter) {
      self_.lock_.lock();
      if (!self_.is_held_) self_.hold();
    }
    Exact(const Exact&) = delete;
    Exact& operator=(const Exact&) = delete;

    ~Exact() {
      if (!stays_held || !self_.is_held_) {
        BULKHEAD_ASSERT(free <= most && free >= -most);
        note_release(&self_.word_);
        self_.word_.store(stays_held ? held : free * one, seq_cst);
      }
      self_.is_held_ = stays_held;
      self_.lock_.unlock();
    }

    std::int64_t& free;       ///< May be made negative, to lower a limit.
    bool stays_held = false;  ///< Makes every `try` fail until the next `Exact`, as waiters need.

   private:
    PermitCounter& self_;
  };

 private:
  static constexpr int flag_bits = 2;
  enum : std::int64_t {
    held = 1,
    cached = 2,
    flags = held | cached,
    counting = flags,
    one = 1 << flag_bits
  };
  static constexpr std::int64_t closed = -1;

  struct Cache {
    Count units{closed};
  };
  using Caches = typename Traits::template Caches<Cache>;

  [[gnu::always_inline]] bool lower(Count& count, std::int64_t& seen, std::int64_t next) noexcept {
    Sync::weak_point();
    if (!count.compare_exchange_strong(seen, next, seq_cst, seq_cst)) return false;
    note_acquire(&word_);
    return true;
  }

  [[gnu::always_inline]] bool raise(Count& count, std::int64_t& seen, std::int64_t next) noexcept {
    Sync::weak_point();
    note_release(&word_);
    return count.compare_exchange_strong(seen, next, seq_cst, seq_cst);
  }

  bool swap(Count& count, std::int64_t& seen, std::int64_t next) noexcept {
    return next < seen ? lower(count, seen, next) : raise(count, seen, next);
  }

  /// Adds `change` to the caller's cache, or to a word that has at least `least`.
  [[gnu::noinline]] bool try_add_slowly(std::int64_t change, std::int64_t least) noexcept {
    const bool fits_cache = change >= -Traits::batch && change <= Traits::batch;
    for (unsigned waits = 0, collisions = 0;;) {
      std::int64_t word = word_.load(relaxed);
      if (word == held) return false;
      if (word == counting) {
        Sync::back_off(waits++);  // To fail would bring on the next `Exact`, and so on without end.
        continue;
      }
      if ((word & cached) != 0 && try_add_to_cache(change)) return true;
      // Whoever collides again waits for the lock, or a crowd on the word would starve its holder.
      if (fits_cache && word >= Traits::ample * one && try_trade(change, collisions != 0)) continue;
      if (word < least * one) return false;
      if (swap(word_, word, word + change * one)) return true;
      ++collisions;
    }
  }

  bool try_add_to_cache(std::int64_t change) noexcept {
    Caches* caches = caches_.load(acquire);  // Pairs with the store in `has_caches`.
    if (caches == nullptr) return false;
    note_acquire(&caches_);
    Count& units = caches->own().units;
    std::int64_t seen = units.load(relaxed);
    return seen != closed && seen + change >= 0 && seen + change <= 2 * Traits::batch &&
           swap(units, seen, seen + change);
  }

  bool try_trade(std::int64_t change, bool waits) noexcept {
    if (!lock_.try_lock()) {
      if (!waits) return false;
      lock_.lock();
    }
    const bool is_open = trade(change);
    lock_.unlock();
    return is_open;
  }

  /// Under the lock. If true, the caller's cache is open: full if `change` takes, and else empty.
  bool trade(std::int64_t change) noexcept {
    const std::int64_t word = word_.load(relaxed);  // Its flags change only under the lock.
    if (word < Traits::ample * one || !has_caches()) return false;
    std::int64_t wanted = change < 0 ? Traits::batch : 0;
    // Not a CAS, which a crowd on the word could keep from ever succeeding.
    std::int64_t surplus = 0;
    if (word_.fetch_add((~word & cached) - wanted * one, seq_cst) < wanted * one) {
      surplus = std::exchange(wanted, 0);
    }
    Sync::weak_point();
    const std::int64_t had = caches_.load(relaxed)->own().units.exchange(wanted, seq_cst);
    surplus += had != closed ? had : 0;
    if (surplus != 0) word_.fetch_add(surplus * one, seq_cst);
    return true;
  }

  /// Under the lock. Makes them once there have been enough calls.
  bool has_caches() noexcept {
    if (caches_.load(relaxed) != nullptr) return true;
    if (++collisions_ < Traits::collisions) return false;
    auto* made = new (std::nothrow) Caches;
    note_release(&caches_);
    caches_.store(made, release);  // Pairs with `try_add_to_cache`.
    return made != nullptr;
  }

  void hold() noexcept {
    const std::int64_t word = word_.exchange(counting, seq_cst);
    held_free_ = word >> flag_bits;
    if ((word & cached) != 0) {
      for (Cache& cache : caches_.load(relaxed)->in_use()) {
        Sync::weak_point();
        // Only the lock's holder opens a cache, so one that reads as closed is.
        if (cache.units.load(relaxed) != closed)
          held_free_ += cache.units.exchange(closed, seq_cst);
      }
    }
    note_acquire(&word_);
  }

  Count word_;  // The free units that are in no cache, above the flags.
  typename Sync::template Atomic<Caches*> caches_{nullptr};
  mutable typename Traits::Mutex lock_;
  bool is_held_ = false;  // Between one `Exact` and the next.
  std::uint8_t collisions_ = 0;
  std::int64_t held_free_ = 0;
};

}  // namespace bulkhead::detail
