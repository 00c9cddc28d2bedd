#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "bulkhead/detail/base/sync.hpp"
#include "bulkhead/metrics.hpp"

namespace bulkhead::detail {

/// Numbers the first `max_job_names` names that it meets. Finding a known one takes no lock.
///
/// Invariant: a slot is written once, after the name that it points to, and never emptied.
class JobNames {
 public:
  static constexpr std::uint8_t unnamed = 0;
  static constexpr std::uint8_t other = max_job_names + 1;

  std::uint8_t index_of(std::string_view name);
  /// For an index from `index_of`, other than `other`.
  const std::string& name(std::uint8_t index) const noexcept { return names_[index]; }

 private:
  using Slot = std::atomic<std::uint8_t>;

  /// Gives the name's index, or 0 and the empty slot where it belongs.
  std::uint8_t find(std::string_view name, Slot*& slot) noexcept;

  std::array<Slot, 256> slots_{};
  std::atomic<std::uint8_t> count_{0};
  Lock lock_;
  std::array<std::string, max_job_names + 1> names_;
};

}  // namespace bulkhead::detail
