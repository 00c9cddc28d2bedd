#include "bulkhead/detail/base/shards.hpp"

#include "runtime/base/thread_key.hpp"

namespace bulkhead::detail {
namespace {

// Without a lock, so that the child of a `fork` can take a shard. The counts order no memory.
alignas(cache_line) constinit std::array<std::atomic<unsigned>, shard_count> users_of_shard{};
alignas(cache_line) constinit std::atomic<unsigned> highest_shard{0};

unsigned join_least_used_shard() noexcept {
  for (unsigned most = 0;; ++most) {
    for (unsigned shard = 0; shard < shard_count; ++shard) {
      std::atomic<unsigned>& users = users_of_shard[shard];
      unsigned seen = users.load(relaxed);
      if (seen <= most && users.compare_exchange_strong(seen, seen + 1, relaxed)) return shard;
    }
  }
}

/// The thread may use its shard a little longer, which is harmless: any shard may be shared.
void leave_shard(void* users) noexcept {
  static_cast<std::atomic<unsigned>*>(users)->fetch_sub(1, relaxed);
}

}  // namespace

constinit thread_local unsigned shard_of_this_thread = shard_count;

unsigned take_shard() noexcept {
  const unsigned shard = join_least_used_shard();
  unsigned highest = highest_shard.load(seq_cst);
  while (highest < shard && !highest_shard.compare_exchange_weak(highest, shard, seq_cst)) continue;
  static const std::optional<pthread_key_t> key = make_thread_key(leave_shard);
  if (key) pthread_setspecific(*key, &users_of_shard[shard]);
  return shard_of_this_thread = shard;
}

unsigned shards_in_use() noexcept { return highest_shard.load(seq_cst) + 1; }

}  // namespace bulkhead::detail
