#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace bulkhead::detail {

/// Keeps a worker from running right behind a thread that submits a stream of short jobs.
///
/// If it took each job as it came, the queue's cache lines would change cores for each, which slows
/// the submitter several times over. So when it runs out during a stream, it pauses before it looks
/// again. If no stream follows, as when the submitter waits for each job, it tries ever more
/// seldom. Times are `rough_ticks`.
class StreamPause {
 public:
  static constexpr std::uint64_t length = 8'000;

  /// For a worker that has run out of work, and has taken `jobs` from other threads since it last
  /// did. True if it should pause for `length`.
  bool is_due(std::uint64_t jobs, std::uint64_t now) noexcept {
    const bool is_stream = now - std::exchange(last_, now) < jobs * longest_gap;
    if (std::exchange(has_paused_, false)) {
      to_skip_ = penalty_ = is_stream ? 0 : std::min(2 * penalty_ + 1, longest_penalty);
    }
    if (!is_stream) return false;
    has_paused_ = to_skip_ == 0;
    to_skip_ -= has_paused_ ? 0 : 1;
    return has_paused_;
  }

 private:
  static constexpr std::uint64_t longest_gap = 2'000;
  static constexpr unsigned longest_penalty = 1023;

  std::uint64_t last_ = 0;
  unsigned to_skip_ = 0;
  unsigned penalty_ = 0;
  bool has_paused_ = false;
};

}  // namespace bulkhead::detail
