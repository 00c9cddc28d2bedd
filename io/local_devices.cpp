#include "io/local_devices.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>

#include "io/system.hpp"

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

void LocalDevices::examine(std::uint64_t device, int fd) noexcept {
  if (find(device).holds_until != TimePoint::min()) return;
  // Not overlayfs, whose layers may be of any kind.
  constexpr std::array<std::uint32_t, 5> local_kinds{
      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC};
  struct statfs system{};
  system_call(SYS_fstatfs, fd, &system);
  const Entry fresh{device,
                    std::ranges::count(local_kinds, static_cast<std::uint32_t>(system.f_type)) != 0,
                    TimePoint::clock::now() + std::chrono::seconds(1)};
  const Locked locked(lock_);
  auto same = std::ranges::find(entries_, device, &Entry::device);
  if (same == entries_.end()) same = std::ranges::min_element(entries_, {}, &Entry::holds_until);
  *same = fresh;
}

}  // namespace bulkhead::detail
