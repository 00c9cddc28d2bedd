#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "bulkhead/loop_options.hpp"

namespace bulkhead::detail {

inline constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

/// Who runs the items of a chunk.
enum class BodyKind : bool {
  by_item,   ///< The library, so a chunk costs nothing of its own.
  by_chunk,  ///< The user, who may set something up for each.
};

/// The most items between two looks for a stop, where chunks cost nothing.
inline constexpr std::size_t longest_chunk_by_item = 384;

[[noreturn]] void throw_bad_grains(std::size_t min_grain, std::size_t max_grain);

/// A loop's options, found to be sound.
struct CheckedOptions : LoopOptions {
  explicit CheckedOptions(const LoopOptions& given)
      : LoopOptions{std::max<std::size_t>(given.min_grain, 1), given.max_grain} {
    if (max_grain < min_grain) throw_bad_grains(min_grain, max_grain);
  }

  /// The nearest size that they allow, rounding down.
  std::size_t rounded(std::size_t size) const noexcept {
    size = std::clamp(size, min_grain, max_grain);
    return min_grain == 1 ? size : size - size % min_grain;
  }
};

/// What is known of a loop's chunks before any has run.
struct GrainLimits : CheckedOptions {
  [[gnu::always_inline]] GrainLimits(const CheckedOptions& options, BodyKind body,
                                     std::size_t length, unsigned levels)
      : CheckedOptions(options), kind(body), fork_levels(levels) {
    // So few items are not worth a look at the clock.
    constexpr std::size_t few = 32;
    const std::size_t share = length <= few ? 1 : length >> (levels + 1);
    const std::size_t longest = kind == BodyKind::by_item ? longest_chunk_by_item : no_limit;
    most = rounded(std::min(share, longest));
    small = static_cast<std::uint16_t>(std::min(share / 8, longest_chunk_by_item));
  }

  std::size_t least_to_halve() const noexcept {
    return min_grain <= no_limit / 2 ? 2 * min_grain : no_limit;
  }
  bool is_fixed() const noexcept { return most == min_grain; }

  /// At most half of a worker's share, in case cheap items are followed by costly ones. Only a
  /// costly set-up is worth more.
  std::size_t most;
  BodyKind kind;
  std::uint16_t small;   ///< So few items are too small a part of the loop to unbalance it.
  unsigned fork_levels;  ///< That of `WorkQueues`.
};

/// How many items one worker runs at once, and which ranges it halves. It follows the measured time
/// of its chunks, and starts at the least, so that slow items are all on offer. Times are
/// `rough_ticks`.
///
/// A chunk should take a few microseconds, or else many times its *set-up*: the part of its time
/// that does not grow with its items. So a costly set-up makes chunks larger.
class Grain {
 public:
  /// What a thief learns from its victim. All zero if nothing has been measured.
  struct alignas(std::uint64_t) Hint {
    std::uint32_t least_to_split;
    std::uint32_t set_up;
  };

  /// For the caller of a loop. Unless `begin` follows, it never asks to be timed. It splits
  /// nothing until a measure shows that the loop is long enough, unless its grain is fixed.
  explicit Grain(const GrainLimits& limits) noexcept
      : size_(limits.min_grain),
        least_to_split_(limits.is_fixed() ? limits.least_to_halve() : no_limit),
        is_reluctant_(!limits.is_fixed()) {}
  /// For a thief. With no hint, its victim's first chunk was slow.
  Grain(const GrainLimits& limits, Hint hint) noexcept;

  /// Starts the clock.
  void begin(std::uint64_t now) noexcept {
    since_ = now;
    done_ = 0;
    period_ = size_;
  }
  /// Leaves this much out of the time of its chunks.
  void exclude(std::uint64_t ticks) noexcept { since_ += ticks; }
  /// The time since `begin` went into making an accumulator, as each thief would have to.
  void note_start(std::uint64_t now) noexcept;

  /// Of the next chunk, from the front of `left` items.
  [[gnu::always_inline]] std::size_t next(std::size_t left,
                                          const GrainLimits& limits) const noexcept {
    if (left <= size_) return left;
    if (left - size_ >= limits.min_grain) [[likely]] {
      return size_;
    }
    return left <= limits.max_grain ? left : limits.rounded(left - limits.min_grain);
  }

  /// After fewer than this many of `left` items, the next chunk is of the usual size, leaves some
  /// over, and needs no measure first.
  std::size_t steady_items(std::size_t left, const GrainLimits& limits) const noexcept {
    const std::size_t tail = size_ + limits.min_grain - 1;
    return std::min(left - std::min(left, tail), period_ - done_);
  }

  /// False if a thief's accumulator would cost more than it could save.
  bool should_offer(std::size_t left) const noexcept { return left >= least_to_offer_; }
  bool should_split(std::size_t left) const noexcept { return left >= least_to_split_; }

  /// How many of `left` items a split keeps: half, and a start for the time that a steal takes.
  std::size_t kept(std::size_t left, const GrainLimits& limits) const noexcept {
    const std::size_t lead = limits.is_fixed() ? 0 : least_to_split_ / 8;
    const std::size_t items = std::min(left / 2 + lead, left - limits.min_grain);
    return limits.min_grain == 1 ? items : items - items % limits.min_grain;
  }

  /// Whether its chunks are so short that a thief should leave it what it has not split off.
  bool is_reluctant() const noexcept { return is_reluctant_; }

  /// Counts a chunk. If it returns true, `measure` must follow.
  bool is_due(std::size_t items) noexcept { return (done_ += items) >= period_; }
  void measure(std::uint64_t now, std::size_t left, const GrainLimits& limits,
               std::uint64_t steal_ticks) noexcept;

  Hint hint() const noexcept {
    constexpr std::uint64_t top = std::numeric_limits<std::uint32_t>::max();
    const std::uint64_t least = least_to_split_ == no_limit ? 0 : least_to_split_;
    return {static_cast<std::uint32_t>(std::min(least, top)),
            static_cast<std::uint32_t>(std::min(set_up_, top))};
  }

 private:
  struct Sample {
    std::size_t items = 0;
    std::uint64_t ticks = 0;
  };

  void estimate_set_up(Sample chunk) noexcept;
  std::size_t fitting(Sample last, std::uint64_t until_telling,
                      const GrainLimits& limits) const noexcept;
  void resize(Sample last, std::size_t wanted, bool had_set_up, const GrainLimits& limits) noexcept;
  void bound_splits(Sample last, std::uint64_t steal_ticks, const GrainLimits& limits) noexcept;
  void bound_offers() noexcept;

  std::size_t size_;
  std::size_t least_to_split_;
  std::size_t least_to_offer_ = 1;
  std::size_t done_ = 0;  // Items since `since_`.
  std::size_t period_ = no_limit;
  std::uint64_t since_ = 0;
  std::uint64_t evidence_ = 0;  // The time of all its chunks.
  std::uint64_t set_up_ = 0;    // Zero if it is too short to matter.
  Sample previous_;
  std::uint64_t start_ticks_ = 0;
  bool is_reluctant_;
  std::uint8_t steady_measures_ = 0;
};

}  // namespace bulkhead::detail
