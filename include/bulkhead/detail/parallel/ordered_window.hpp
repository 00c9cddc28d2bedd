#pragma once

#include <cstddef>
#include <vector>

#include "bulkhead/detail/base/list.hpp"
#include "bulkhead/detail/cancel/signal.hpp"

namespace bulkhead::detail {

/// Says which *lane* of a `map_ordered` may take the next item, and which must consume. A lane is a
/// task that takes an item, produces it and delivers it, again and again. Neither turn is ever
/// handed to a suspended lane, so those that are running keep their workers and seldom wait.
///
/// Invariant, under the lock: a lane is consuming if the oldest item is delivered. And if a lane
/// could take an item, or the input has ended, then no lane is idle or one has been called.
class OrderedWindow {
 public:
  struct alignas(cache_line) Lane {
    Signal call;  ///< Ends a wait for room, or for the turn of its failure.
    Lane* next = nullptr;
  };

  enum class Next : unsigned char { take, wait, end };

  explicit OrderedWindow(std::size_t size);

  std::size_t size() const noexcept { return lanes_.size(); }
  Lane& lane(std::size_t index) noexcept { return lanes_[index]; }

  /// After `take`, the lane reads the input into `newest_slot` and calls `end_take`. After `wait`,
  /// it awaits its call and asks again.
  Next begin_take(Lane& lane) noexcept;
  std::size_t newest_slot() const noexcept { return newest_; }
  void end_take(bool has_item) noexcept;

  /// True if the caller must now consume `oldest_slot`, and then call `release_oldest`.
  bool deliver(std::size_t slot) noexcept;
  std::size_t oldest_slot() const noexcept { return oldest_; }
  /// True if the caller must consume the next too.
  bool release_oldest() noexcept;

  /// In place of `deliver`. Ends the input, and calls `lane` once all earlier items are consumed.
  void deliver_failure(std::size_t slot, Lane& lane) noexcept;

  /// Items that were taken and not consumed. Only once every lane has ended.
  std::size_t unconsumed() const noexcept { return held_; }

 private:
  class Change;

  enum class Delivery : unsigned char { none, value, failure };

  std::size_t after(std::size_t slot) const noexcept { return slot + 1 == size() ? 0 : slot + 1; }
  bool can_take() const noexcept { return !is_taking_ && held_ < size(); }
  bool take_oldest() noexcept;

  std::vector<Lane> lanes_;
  std::vector<Delivery> deliveries_;  // By slot.
  std::vector<Lane*> failed_;         // Likewise.

  alignas(cache_line) Lock lock_;
  bool is_taking_ = false;
  bool has_ended_ = false;  // The input.
  std::size_t newest_ = 0;
  std::size_t oldest_ = 0;
  std::size_t held_ = 0;
  Lane* called_ = nullptr;
  Fifo<Lane, &Lane::next> idle_;
};

}  // namespace bulkhead::detail
