#pragma once

#include <algorithm>
#include <cstdint>

namespace bulkhead::detail {

/// How one worker shares its time between resumptions and new jobs, while both wait.
///
/// Resumptions go first, so that started jobs end. A job goes ahead of them once they have had
/// `resumptions_per_job` turns, or fewer long ones, and as much time as the last job that went
/// ahead. By count alone, long jobs would take nearly all the time from short resumptions, and long
/// resumptions would make jobs begin in bursts. Times are `rough_ticks`.
class TurnShare {
 public:
  static constexpr unsigned resumptions_per_job = 3;
  /// So that one very long job does not keep the next ones out for as long.
  static constexpr std::uint64_t most_owed = 5'000'000;
  static constexpr std::uint64_t long_turn = 250'000;

  void count_resumption() noexcept { resumptions_ += resumptions_ < resumptions_per_job ? 1 : 0; }
  bool has_had_a_turn() const noexcept { return resumptions_ != 0; }
  bool is_jobs_turn(std::uint64_t now) const noexcept {
    return now - since_ >= std::max(owed_, resumptions_ < resumptions_per_job ? long_turn : 0);
  }

  void begin_job(std::uint64_t now) noexcept {
    resumptions_ = 0;
    since_ = now;
  }

  void end_job(std::uint64_t now) noexcept {
    owed_ = std::min(now - since_, most_owed);
    since_ = now;
  }

 private:
  unsigned resumptions_ = 0;
  std::uint64_t since_ = 0;  // When the last job that went ahead began its turn, or else ended it.
  std::uint64_t owed_ = 0;
};

}  // namespace bulkhead::detail
