#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Hands out rising positions. The holder of its owner's lock opens a window of them, and any
/// thread may then claim one with a single addition, which unlike a CAS never has to be tried
/// again.
///
/// Invariant: one word holds the next position and the window's end, and a claim counts only if it
/// found the next below the end. So a claim that fails changes nothing that matters, and `close`
/// learns in one step exactly which positions were claimed.
template <class Sync = NativeSync>
class ClaimWindow {
 public:
  /// The low half of a position. If it fails, a `close` must follow, or the word could wrap around.
  [[gnu::always_inline]] std::optional<std::uint32_t> try_claim() noexcept {
    Sync::weak_point();
    const std::uint64_t word = word_.fetch_add(one, acquire);  // Pairs with `claim_and_open`.
    if (left_in(word) == 0) return std::nullopt;
    note_acquire(&word_);
    return next_in(word);
  }

  // The rest are for the holder of the lock.

  bool is_open() const noexcept { return is_open_; }

  /// The first position that nobody has claimed. While the window is open it may be stale.
  std::uint64_t claimed() const noexcept {
    return is_open_ ? end_ - left_in(word_.load(seq_cst)) : end_;
  }

  /// True if it was open.
  bool close() noexcept {
    if (is_open_) {
      end_ -= left_in(word_.exchange(0, relaxed));
    } else {
      word_.store(0, relaxed);
    }
    return std::exchange(is_open_, false);
  }

  /// For a closed window. Claims the next position, and opens the `more` that follow it.
  std::uint64_t claim_and_open(std::uint32_t more) noexcept {
    BULKHEAD_ASSERT(!is_open_);
    const std::uint64_t position = end_;
    end_ += 1 + more;
    if (more != 0) {
      is_open_ = true;
      note_release(&word_);
      word_.store((position + 1) * one + end_ % one, release);  // Pairs with `try_claim`.
    }
    return position;
  }

 private:
  // The next position is the high half.
  static constexpr std::uint64_t one = std::uint64_t{1} << 32;

  static std::uint32_t next_in(std::uint64_t word) noexcept {
    return static_cast<std::uint32_t>(word / one);
  }

  static std::uint32_t left_in(std::uint64_t word) noexcept {
    const auto left = static_cast<std::int32_t>(static_cast<std::uint32_t>(word) - next_in(word));
    return left > 0 ? static_cast<std::uint32_t>(left) : 0;
  }

  typename Sync::template Atomic<std::uint64_t> word_{0};
  std::uint64_t end_ = 0;
  bool is_open_ = false;
};

}  // namespace bulkhead::detail
