#pragma once

#include <cstddef>
#include <limits>

namespace bulkhead {

/// Bounds on the *chunks* of a loop: the runs of items that one worker takes at once. Between them
/// the loop chooses by the time that its chunks take, so most loops need neither.
/// A `max_grain` of 0, or below `min_grain`, is a `UsageError`.
struct LoopOptions {
  /// Chunks start at multiples of this from the first index. Only the last may be shorter, and only
  /// if the whole loop is, or `max_grain` leaves no choice.
  std::size_t min_grain = 1;
  /// With 1, every item that has not begun can be taken by another worker.
  std::size_t max_grain = std::numeric_limits<std::size_t>::max();
};

}  // namespace bulkhead
