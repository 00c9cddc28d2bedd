#pragma once

#include <cstdint>

#include "bulkhead/detail/base/permit_counter.hpp"

namespace bulkhead::detail {

/// Counts the users of an object, who come and go on many threads without sharing a cache line, and
/// tells the last of them. One user, the owner, is there from the start, and nobody can be the last
/// before it has left.
///
/// Invariant: the users are the units taken from `spread_`, and `rest_` less its bias. The owner
/// closes `spread_` for good as it leaves, and trades the bias for what was taken.
template <class Sync = NativeSync, class Traits = CounterTraits>
class ShardedCount {
  using Counter = PermitCounter<Sync, Traits>;

 public:
  /// For a user, on behalf of another.
  void join() noexcept {
    if (!spread_.try_take(1)) rest_.fetch_add(1, relaxed);
  }

  /// For anybody who knows the count itself to be alive. False once the last user has left.
  bool try_join() noexcept {
    if (spread_.try_take(1)) return true;
    std::int64_t rest = rest_.load(relaxed);
    while (rest != 0 && !rest_.compare_exchange_weak(rest, rest + 1, relaxed, relaxed)) continue;
    return rest != 0;
  }

  /// These two are true for the last user, who then sees all that the others wrote. For the others,
  /// the count may be gone on return.
  bool leave() noexcept { return !spread_.try_give_back(1) && is_last_out(rest_); }

  bool leave_as_owner() noexcept {
    std::int64_t taken = 0;
    {
      typename Counter::Exact exact(spread_);
      exact.stays_held = true;
      taken = bias - exact.free;
    }
    return is_last_out(rest_, bias - taken);
  }

 private:
  static constexpr std::int64_t bias = Counter::most / 2;

  Counter spread_{bias};
  typename Sync::template Atomic<std::int64_t> rest_{bias};
};

}  // namespace bulkhead::detail
