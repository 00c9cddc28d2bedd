#include "io/local_devices.hpp"

#include <linux/magic.h>

#include <algorithm>

#include "io/file_status.hpp"

namespace bulkhead::detail {

LocalDevices::Entry LocalDevices::find(std::uint64_t device) noexcept {
  const TimePoint now = TimePoint::clock::now();
  const Locked locked(lock_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.device == device && entry.holds_until > now;
  });
  return found != entries_.end() ? *found : Entry();
}

bool LocalDevices::contains(std::uint64_t device) noexcept { return find(device).is_local; }

bool LocalDevices::examine(std::uint64_t device, int fd) noexcept {
  if (const Entry known = find(device); known.holds_until != TimePoint::min())
    return known.is_local;
  // Not overlayfs, whose layers may be of any kind.
  constexpr std::array<std::uint32_t, 5> local_kinds{
      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC};
  const Entry fresh{device, std::ranges::count(local_kinds, file_system_of(fd)) != 0,
                    TimePoint::clock::now() + std::chrono::seconds(1)};
  const Locked locked(lock_);
  auto same = std::ranges::find(entries_, device, &Entry::device);
  if (same == entries_.end()) same = std::ranges::min_element(entries_, {}, &Entry::holds_until);
  *same = fresh;
  return fresh.is_local;
}

}  // namespace bulkhead::detail
