#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Deals a pool's rings to its sockets, evenly. A socket gets a ring of its own node unless that
/// one has had far more than the others, as it would where one job accepts every connection.
class RingDealer {
 public:
  explicit RingDealer(std::size_t rings) : dealt_(rings) {}

  /// `near` are the indices of the rings of the caller's node. Unless it `may_leave`, it gets one.
  std::size_t deal(const std::vector<std::size_t>& near, bool may_leave) noexcept {
    const Locked locked(lock_);
    const std::size_t nearby =
        *std::ranges::min_element(near, {}, [&](auto i) { return dealt_[i]; });
    const auto least = static_cast<std::size_t>(std::ranges::min_element(dealt_) - dealt_.begin());
    const bool leaves = may_leave && dealt_[nearby] > dealt_[least] + slack;
    const std::size_t ring = leaves ? least : nearby;
    ++dealt_[ring];
    return ring;
  }

 private:
  static constexpr std::uint64_t slack = 8;

  Lock lock_;
  std::vector<std::uint64_t> dealt_;
};

}  // namespace bulkhead::detail
