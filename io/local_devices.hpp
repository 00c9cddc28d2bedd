#pragma once

#include <array>
#include <cstdint>

#include "bulkhead/detail/base/sync.hpp"
#include "bulkhead/duration.hpp"

namespace bulkhead::detail {

/// The devices that are known to hold a file system of the kernel's own, which asks no server or
/// daemon when a file is opened or closed. To find that out may block, so helpers do it.
///
/// A device's number may pass to another mount, so what is known holds for a second only.
class LocalDevices {
 public:
  /// Never blocks.
  bool contains(std::uint64_t device) noexcept;
  /// As `contains`, but finds out about an unknown device through its open file `fd`. May block.
  bool examine(std::uint64_t device, int fd) noexcept;

 private:
  struct Entry {
    std::uint64_t device = 0;
    bool is_local = false;
    TimePoint holds_until = TimePoint::min();
  };

  /// A copy, which has expired if the device is not known.
  Entry find(std::uint64_t device) noexcept;

  Lock lock_;
  std::array<Entry, 16> entries_{};
};

}  // namespace bulkhead::detail
