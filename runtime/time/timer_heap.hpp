#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "bulkhead/detail/time/timer.hpp"
#include "runtime/base/line_allocator.hpp"

namespace bulkhead::detail {

/// Timers by their time, any of which can leave at once. Those with the same time come out in the
/// order they went in.
///
/// A program uses few lengths of timeout, and timers of one length come in sorted. So each joins
/// the end of a sorted list, or *run*, where it can, and only the first of each run is in a
/// four-way heap. Most calls then take constant time, and touch no timer but the neighbours.
class TimerHeap {
 public:
  bool empty() const noexcept { return size_ == 0; }
  std::size_t size() const noexcept { return size_; }
  TimePoint earliest() const noexcept { return empty() ? TimePoint::max() : runs_[0].due; }
  Timer& front() const noexcept { return *runs_[0].first; }

  /// For a timer that was pushed at some time.
  static bool holds(const Timer& timer) noexcept { return timer.position != outside; }

  /// Throws bad_alloc, with the heap as it was.
  void push(Timer& timer, TimePoint due) {
    timer.due = due;
    timer.order = pushes_++;
    timer.later = nullptr;
    Timer** end = end_for(due);
    if (end != nullptr) {
      timer.position = in_run;
      timer.earlier = *end;
      timer.earlier->later = &timer;
    } else {
      timer.earlier = nullptr;
      runs_.emplace_back();
      settle(runs_.size() - 1, timer);
      end = std::ranges::find(ends_, nullptr);
      if (end == ends_.end()) end = &ends_[timer.order % ends_.size()];
    }
    *end = &timer;
    ++size_;
  }

  void remove(Timer& timer) noexcept {
    if (timer.later != nullptr) {
      timer.later->earlier = timer.earlier;
    } else if (Timer** end = std::ranges::find(ends_, &timer); end != ends_.end()) {
      *end = timer.earlier;
    }
    if (timer.earlier != nullptr) {
      timer.earlier->later = timer.later;
    } else if (timer.later != nullptr) {
      settle(timer.position, *timer.later);
    } else {
      remove_run(timer.position);
    }
    timer.position = outside;
    --size_;
  }

 private:
  static constexpr std::size_t fan_out = 4;
  // A timer's position is one of these, or its run's index if it is the first.
  static constexpr std::uint32_t outside = ~std::uint32_t{0};
  static constexpr std::uint32_t in_run = outside - 1;

  struct Run {
    bool operator<(const Run& other) const noexcept {
      return due != other.due ? due < other.due
                              : static_cast<std::int32_t>(order - other.order) < 0;
    }

    TimePoint due;
    Timer* first;
    std::uint32_t order;
  };

  /// The latest end that `due` may follow, which leaves the others to earlier timers. Null if none.
  Timer** end_for(TimePoint due) noexcept {
    Timer** best = nullptr;
    for (Timer*& end : ends_) {
      if (end != nullptr && end->due <= due && (best == nullptr || (*best)->due < end->due)) {
        best = &end;
      }
    }
    return best;
  }

  void remove_run(std::size_t hole) noexcept {
    Timer& last = *runs_.back().first;
    runs_.pop_back();
    if (hole < runs_.size()) settle(hole, last);
    if (runs_.capacity() > 1024 + 4 * runs_.size()) runs_.shrink_to_fit();
  }

  void place(std::size_t at, const Run& run) noexcept {
    runs_[at] = run;
    run.first->position = static_cast<std::uint32_t>(at);
  }

  /// Moves the hole up or down to where the run of `first_of_run` belongs, and fills it.
  void settle(std::size_t hole, Timer& first_of_run) noexcept {
    const Run run{first_of_run.due, &first_of_run, first_of_run.order};
    while (hole > 0 && run < runs_[(hole - 1) / fan_out]) {
      place(hole, runs_[(hole - 1) / fan_out]);
      hole = (hole - 1) / fan_out;
    }
    const std::size_t count = runs_.size();
    for (std::size_t first = hole * fan_out + 1; first < count; first = hole * fan_out + 1) {
      const Run* all = runs_.data();
      const Run* least = std::min_element(all + first, all + std::min(first + fan_out, count));
      if (!(*least < run)) break;
      place(hole, *least);
      hole = static_cast<std::size_t>(least - all);
    }
    place(hole, run);
  }

  std::vector<Run, LineAllocator<Run>> runs_;
  std::array<Timer*, 4> ends_{};  // Of the runs that may still grow.
  std::size_t size_ = 0;
  std::uint32_t pushes_ = 0;
};

}  // namespace bulkhead::detail
