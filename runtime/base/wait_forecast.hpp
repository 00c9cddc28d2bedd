#pragma once

#include <algorithm>
#include <array>
#include <chrono>

namespace bulkhead::detail {

/// Foretells from one thread's recent waits whether its next will be long, and so not worth a spin.
///
/// A light load has a rhythm, such as a short wait for a send and then a long one for the next
/// request. So waits are told apart by how many short ones have come since the last long one.
class WaitForecast {
 public:
  bool expects_long() const noexcept { return long_in_a_row_[position_] == convincing; }

  /// Whether the last several waits were all short.
  bool is_busy() const noexcept { return position_ == positions - 1; }

  /// A wait has ended, of which `slept` was sleep. A wake-up alone may take `shortest_long`.
  void add(std::chrono::nanoseconds slept, std::chrono::nanoseconds spin_length) noexcept {
    unsigned char& count = long_in_a_row_[position_];
    if (slept - shortest_long > spin_length) {
      count = std::min<unsigned char>(count + 1, convincing);
      position_ = 0;
    } else {
      count = 0;
      position_ = std::min(position_ + 1, positions - 1);
    }
  }

 private:
  static constexpr std::chrono::microseconds shortest_long{100};
  static constexpr unsigned char convincing = 4;
  static constexpr unsigned positions = 8;

  std::array<unsigned char, positions> long_in_a_row_{};
  unsigned position_ = 0;
};

}  // namespace bulkhead::detail
