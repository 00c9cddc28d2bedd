#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

#include "bulkhead/detail/base/sync.hpp"
#include "runtime/probes/path.hpp"

namespace bulkhead::detail {

/// The paths that wait at a profile's points, for any thread. One that nothing has reached is
/// empty. Each call may throw bad_alloc.
class Points {
 public:
  void set(const void* point, const Path& path) {
    with_paths(point, [&](Paths& paths) { paths[point] = path; });
  }

  void merge(const void* point, const Path& path) {
    with_paths(point, [&](Paths& paths) { paths[point].merge(path); });
  }

  Path get(const void* point) {
    return with_paths(point, [&](const Paths& paths) {
      const auto found = paths.find(point);
      return found != paths.end() ? found->second : Path();
    });
  }

  Path take(const void* point) {
    return with_paths(point, [&](Paths& paths) {
      const auto entry = paths.extract(point);
      return entry ? std::move(entry.mapped()) : Path();
    });
  }

  void clear() noexcept {
    for (Shard& shard : shards_) {
      const Locked locked(shard.lock);
      shard.paths = Paths();
    }
  }

 private:
  using Paths = std::unordered_map<const void*, Path>;

  struct alignas(cache_line) Shard {
    Lock lock;
    Paths paths;
  };

  /// By page, so that the points on a thread's stack mostly stay in that thread's cache.
  template <class Use>
  std::invoke_result_t<Use&, Paths&> with_paths(const void* point, Use use) {
    Shard& shard = shards_[(reinterpret_cast<std::uintptr_t>(point) >> 12) % shards_.size()];
    const Locked locked(shard.lock);
    return use(shard.paths);
  }

  std::array<Shard, 509> shards_;
};

}  // namespace bulkhead::detail
