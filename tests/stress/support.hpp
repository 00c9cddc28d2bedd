#pragma once

#include <bulkhead/bulkhead.hpp>
#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <string_view>

namespace bh = bulkhead;

namespace stress {

using Value = std::uint64_t;
using Random = std::mt19937_64;

/// Prints the cause and the round's seed, and aborts.
[[noreturn]] void fail(std::string_view cause);

inline void require(bool holds, std::string_view rule) {
  if (!holds) fail(rule);
}

/// Prints the state of the pools, for a round that may be hanging.
void describe(bh::Runtime& runtime);

/// The future's outcome. If that is slow to come, the runtime is described first.
template <class T>
bh::Result<T> outcome_of(bh::Runtime& runtime, bh::Future<T>& future) {
  if (!future.wait_for(std::chrono::seconds(10))) describe(runtime);
  return future.result();
}

/// For an idle pool: it holds nothing, and each job has one outcome.
inline void require_at_rest(const bh::PoolBase& pool) {
  const bh::Stats s = pool.stats();
  require(s.queued + s.active + s.overrunning == 0, "an idle pool has work");
  require(s.submitted == s.ok + s.failed + s.rejected + s.timed_out + s.cancelled,
          "a job has no outcome, or two");
}

template <class T>
T one_of(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random() % choices.size()];
}

}  // namespace stress
