#include "bulkhead/detail/parallel/grain.hpp"

#include <string>
#include <utility>

#include "bulkhead/errors.hpp"

namespace bulkhead::detail {
namespace {

/// Long enough to hide a fork and a look at the clock, short enough to notice a stop at once.
constexpr std::uint64_t chunk_ticks = 5'000;
constexpr std::uint64_t slow_chunk_ticks = 2 * chunk_ticks;
/// For items that wait for memory, whose misses cannot overlap across a look at the clock.
constexpr std::uint64_t long_chunk_ticks = 30'000;
/// How many times its set-up a chunk should take.
constexpr std::uint64_t set_ups_per_chunk = 16;
/// A range is halved if it takes so many times `steal_ticks`, which covers only a few of the cache
/// misses that sharing costs, and so many times as long as making an accumulator.
constexpr std::uint64_t steals_per_split = 14;
constexpr std::uint64_t starts_per_split = 4;
constexpr unsigned measures_per_probe = 16;
/// From one measure to the next.
constexpr std::size_t most_growth = 16;
/// Chunks tell the cost of an item once they have taken so long in all, or one has had so many.
constexpr std::uint64_t least_telling_ticks = 1'000;
constexpr std::size_t telling_items = 128;
/// So many items are worth sharing, however cheap they are.
constexpr std::size_t always_worth_a_split = 32'768;
/// In case the items get costly, the clock is read after so many items, or chunks of `max_grain`.
constexpr std::size_t most_unmeasured_chunks = 16;
constexpr std::size_t many_items = 2048;
/// Keeps the arithmetic from overflowing.
constexpr std::size_t most_counted = std::size_t{1} << 31;

/// How many items would take `aim`, and at least one.
std::size_t scaled(std::size_t items, std::uint64_t aim, std::uint64_t took) noexcept {
  return std::max<std::size_t>(items * std::min(aim, most_counted) / took, 1);
}

}  // namespace

void throw_bad_grains(std::size_t min_grain, std::size_t max_grain) {
  throw UsageError("a loop's max_grain of " + std::to_string(max_grain) +
                   " is below its min_grain of " + std::to_string(min_grain));
}

Grain::Grain(const GrainLimits& limits, Hint hint) noexcept : Grain(limits) {
  if (limits.is_fixed()) return;
  least_to_split_ = std::max<std::size_t>(limits.least_to_halve(), hint.least_to_split);
  set_up_ = hint.set_up;
  is_reluctant_ = set_up_ == 0 && least_to_split_ > limits.least_to_halve();
  // Without a set-up it starts small again, since items may cost more here.
  if (set_up_ != 0) size_ = limits.rounded(least_to_split_);
}

void Grain::note_start(std::uint64_t now) noexcept {
  start_ticks_ = now - std::exchange(since_, now);
  if (least_to_split_ != no_limit) bound_offers();
}

/// If it offered what a thief would not split, two workers could steal the last slow items back and
/// forth, with a new accumulator each time.
void Grain::bound_offers() noexcept {
  if (start_ticks_ > slow_chunk_ticks) least_to_offer_ = least_to_split_;
}

/// Draws a line through this chunk and the one before, if their sizes clearly differ.
void Grain::estimate_set_up(Sample chunk) noexcept {
  const auto [small, large] =
      std::minmax(chunk, previous_, [](Sample a, Sample b) { return a.items < b.items; });
  if (small.items != 0 && 2 * large.items >= 3 * small.items) {
    const std::uint64_t more = large.ticks - std::min(large.ticks, small.ticks);
    const std::uint64_t for_items =
        std::min(more, most_counted) * small.items / (large.items - small.items);
    set_up_ = small.ticks - std::min(small.ticks, for_items);
  }
  set_up_ = std::min(set_up_, chunk.ticks);
  if (set_up_ < least_telling_ticks / 2) set_up_ = 0;
  previous_ = chunk;
}

/// How many items the next chunk should have, bounds aside.
std::size_t Grain::fitting(Sample last, std::uint64_t until_telling,
                           const GrainLimits& limits) const noexcept {
  const auto taking = [&](std::uint64_t ticks) { return scaled(last.items, ticks, last.ticks); };
  const std::size_t items =
      until_telling != 0 ? taking(3 * until_telling / 2)
                         : std::max(taking(std::max(chunk_ticks, set_ups_per_chunk * set_up_)),
                                    std::min<std::size_t>(taking(long_chunk_ticks), limits.small));
  return std::min(items, most_growth * last.items);
}

void Grain::resize(Sample last, std::size_t wanted, bool had_set_up,
                   const GrainLimits& limits) noexcept {
  // Items of uneven cost can look like a set-up, so only a second sign of one lifts the bounds.
  const std::size_t most = set_up_ == 0 ? limits.most
                           : had_set_up ? no_limit
                                        : std::min(limits.most, 4 * last.items);
  // Chunks of one size cannot tell a costly set-up from costly items. Slow ones try another at
  // once.
  const bool is_steady =
      2 * wanted < 3 * size_ && 2 * size_ < 3 * std::max(wanted, limits.min_grain);
  const bool probes =
      limits.kind == BodyKind::by_chunk && set_up_ == 0 && is_steady &&
      (last.ticks > slow_chunk_ticks || ++steady_measures_ % measures_per_probe == 0);
  size_ = limits.rounded(std::min(probes ? 2 * size_ : wanted, most));
  period_ = set_up_ != 0 ? 1 : std::max(period_, size_);
  is_reluctant_ = last.ticks <= slow_chunk_ticks;
}

void Grain::bound_splits(Sample last, std::uint64_t steal_ticks,
                         const GrainLimits& limits) noexcept {
  // In a large pool the last steals lie at the end of a long chain of them.
  const std::uint64_t worth_it =
      std::max({steals_per_split * steal_ticks * (limits.fork_levels + 7) / 8,
                set_ups_per_chunk * set_up_ / 2, starts_per_split * start_ticks_});
  least_to_split_ = std::max(scaled(last.items, worth_it, last.ticks), limits.least_to_halve());
  bound_offers();
}

void Grain::measure(std::uint64_t now, std::size_t left, const GrainLimits& limits,
                    std::uint64_t steal_ticks) noexcept {
  const Sample last{std::min(std::exchange(done_, 0), most_counted),
                    std::max<std::uint64_t>(now - std::exchange(since_, now), 1)};
  const bool had_set_up = set_up_ != 0;
  if (limits.kind == BodyKind::by_chunk && !limits.is_fixed()) {
    const std::size_t chunks = std::max<std::size_t>(last.items / size_, 1);
    estimate_set_up({last.items / chunks, last.ticks / chunks});
  }
  // The first chunks suffer the cache misses that follow a steal, so a few of those tell nothing.
  const std::uint64_t telling = std::max(least_telling_ticks, 4 * steal_ticks);
  evidence_ += last.items >= telling_items ? most_counted : last.ticks;
  const std::size_t wanted = fitting(last, telling - std::min(telling, evidence_), limits);
  // Near the end, a measure that came late would find nothing left to share.
  const std::size_t unmeasured = std::clamp(left / 4, longest_chunk_by_item, many_items);
  period_ = std::min(
      {wanted, unmeasured, most_unmeasured_chunks * std::min(limits.max_grain, many_items)});
  if (limits.is_fixed()) return;

  resize(last, wanted, had_set_up, limits);
  if (evidence_ >= telling) return bound_splits(last, steal_ticks, limits);
  least_to_split_ =
      std::min(least_to_split_, std::max(always_worth_a_split, limits.least_to_halve()));
}

}  // namespace bulkhead::detail
