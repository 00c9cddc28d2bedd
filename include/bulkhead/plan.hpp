#pragma once

#include <cstddef>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/config.hpp"
#include "bulkhead/errors.hpp"
#include "bulkhead/machine.hpp"

namespace bulkhead {

/// Which list of a `Config` a pool is in.
enum class PoolKind : unsigned char { cpu, io, blocking };

/// The enumerator's name.
std::string_view to_string(PoolKind kind) noexcept;

/// Where one thread runs.
struct ThreadPlan {
  std::vector<int> cpus;
  int node = -1;         ///< The kernel's number; -1 if `cpus` spans nodes.
  int cache_group = -1;  ///< Equal for threads that share a last-level cache; -1 if `cpus` spans.

  friend bool operator==(const ThreadPlan&, const ThreadPlan&) = default;
};

/// Where one pool's threads run, and why.
struct PoolPlan {
  std::string name;
  PoolKind kind = PoolKind::cpu;
  /// One per worker or ring, each on one node. A blocking pool has one, for all of its threads.
  std::vector<ThreadPlan> threads;
  std::size_t max_threads = 0;
  std::optional<int> nice;
  std::vector<std::string> reasons;
  std::size_t file_threads = 0;  ///< Of an IO pool's `threads`, the last so many take no sockets.
};

/// Where all of a runtime's threads run, and why: a plain value.
struct Plan {
  Machine machine;
  std::vector<PoolPlan> pools;        ///< Compute, then IO, then blocking, in the config's order.
  ThreadPlan service;                 ///< The timer thread and the threads that run callbacks.
  std::vector<int> io_cpus;           ///< Kept from the workers, for IO and blocking threads.
  std::vector<std::string> reasons;   ///< For choices that concern no single pool.
  std::vector<std::string> refusals;  ///< What the system denied, and what is in use instead.

  /// Throws `UsageError` if there is no pool of this name.
  const PoolPlan& pool(std::string_view name) const;
};

/// Places the pools of `config` on `machine`, and starts nothing. A pure function, for any thread.
/// Throws `UsageError` for a setting the machine cannot meet.
Plan make_plan(const Machine& machine, const Config& config);

/// For people: the machine, each pool, the reasons and the refusals.
std::ostream& operator<<(std::ostream& out, const Plan& plan);

}  // namespace bulkhead
