#pragma once

#include <atomic>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Which observers want to hear of each turn. They share a word, so that one load says "none".
/// It orders no memory: each observer has locks of its own.
class Switches {
 public:
  enum Observer : unsigned char { trace = 1, profile = 2, turn_hooks = 4 };

  bool is_any_on() const noexcept { return bits_.load(relaxed) != 0; }
  bool is_on(Observer observer) const noexcept { return (bits_.load(relaxed) & observer) != 0; }

  void turn_on(Observer observer) noexcept { bits_.fetch_or(observer, seq_cst); }
  void turn_off(Observer observer) noexcept { bits_.fetch_and(~unsigned{observer}, seq_cst); }

 private:
  std::atomic<unsigned> bits_{0};
};

}  // namespace bulkhead::detail
