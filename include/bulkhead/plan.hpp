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

enum class PoolKind : unsigned char { cpu, io, blocking };

std::string_view to_string(PoolKind kind) noexcept;

/// Where one thread runs.
struct ThreadPlan {
  std::vector<int> cpus;
  int node = -1;         ///< The kernel's number; -1 if `cpus` spans nodes.
  int cache_group = -1;  ///< Equal for threads that share a last-level cache; -1 if `cpus` spans.

  friend bool operator==(const ThreadPlan&, const ThreadPlan&) = default;
};

struct PoolPlan {
  std::string name;
  PoolKind kind = PoolKind::cpu;
  /// One per worker or ring, each on one node. A blocking pool has one, for all of its threads.
  std::vector<ThreadPlan> threads;
  std::size_t max_threads = 0;
  std::optional<int> nice;
  std::vector<std::string> reasons;
};

struct Plan {
  Machine machine;
  std::vector<PoolPlan> pools;        ///< Compute, then IO, then blocking, in the config's order.
  ThreadPlan service;                 ///< The timer thread and the threads that run callbacks.
  std::vector<int> io_cpus;           ///< Kept from the workers, for IO and blocking threads.
  std::vector<std::string> reasons;   ///< For choices that concern no single pool.
  std::vector<std::string> refusals;  ///< What the system denied, and what is in use instead.

  const PoolPlan& pool(std::string_view name) const;
};

/// A pure function of its arguments. Throws `UsageError` for a setting the machine cannot meet.
Plan make_plan(const Machine& machine, const Config& config);

std::ostream& operator<<(std::ostream& out, const Plan& plan);

}  // namespace bulkhead
