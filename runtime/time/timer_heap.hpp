#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "bulkhead/detail/time/timer.hpp"

namespace bulkhead::detail {

/// A four-way heap whose timers know their positions, so that any of them can leave at once.
/// Timers with the same time come out in the order they went in.
class TimerHeap {
 public:
  bool empty() const noexcept { return entries_.empty(); }
  std::size_t size() const noexcept { return entries_.size(); }
  TimePoint earliest() const noexcept { return empty() ? TimePoint::max() : entries_[0].when; }
  Timer& front() const noexcept { return *entries_[0].timer; }

  void push(Timer& timer, TimePoint when) {
    entries_.push_back({when, pushes_++, &timer});
    settle(size() - 1, entries_.back());
  }

  void remove(Timer& timer) noexcept {
    const std::size_t hole = timer.position;
    const Entry last = entries_.back();
    entries_.pop_back();
    if (hole < size()) settle(hole, last);
    timer.position = Timer::unarmed;
    if (entries_.capacity() > 1024 + 4 * size()) entries_.shrink_to_fit();
  }

 private:
  static constexpr std::size_t fan_out = 4;

  struct Entry {
    TimePoint when;
    std::uint64_t order;
    Timer* timer;

    bool operator<(const Entry& other) const noexcept {
      return std::tie(when, order) < std::tie(other.when, other.order);
    }
  };

  void place(std::size_t at, const Entry& entry) noexcept {
    entries_[at] = entry;
    entry.timer->position = at;
  }

  /// Moves the hole up or down to where `entry` belongs, and fills it.
  void settle(std::size_t hole, Entry entry) noexcept {
    while (hole > 0 && entry < entries_[(hole - 1) / fan_out]) {
      place(hole, entries_[(hole - 1) / fan_out]);
      hole = (hole - 1) / fan_out;
    }
    for (std::size_t first = hole * fan_out + 1; first < size(); first = hole * fan_out + 1) {
      const Entry* all = entries_.data();
      const Entry* least = std::min_element(all + first, all + std::min(first + fan_out, size()));
      if (!(*least < entry)) break;
      place(hole, *least);
      hole = static_cast<std::size_t>(least - all);
    }
    place(hole, entry);
  }

  std::vector<Entry> entries_;
  std::uint64_t pushes_ = 0;
};

}  // namespace bulkhead::detail
