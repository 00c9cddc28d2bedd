// Changing the settings of all of a runtime's pools as one.

#include "runtime/reconfigure.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

#include "runtime/base/text.hpp"
#include "runtime/pools/compute_pool.hpp"
#include "runtime/topology/replan.hpp"

namespace bulkhead::detail {
namespace {

struct PoolChange {
  std::function<void()> apply;
  std::function<void()> undo;
  bool starts_threads;  // The one thing that can fail after the checks.
};

template <class PoolConfig>
void require_same_pools(const std::string& list, const std::vector<PoolConfig>& before,
                        const std::vector<PoolConfig>& after) {
  if (!std::ranges::equal(before, after, {}, &PoolConfig::name, &PoolConfig::name)) {
    std::string names;
    for (const PoolConfig& pool : before) names += ' ' + in_quotes(pool.name);
    throw UsageError("pools cannot be added, removed, renamed or reordered in a running runtime: " +
                     list + (names.empty() ? " must stay empty" : " must hold" + names));
  }
  for (std::size_t i = 0; i < before.size(); ++i) require_fixed_settings_kept(before[i], after[i]);
}

/// Compute pools share out the CPUs, so if one of several moves, all are placed anew.
Plan place_compute_pools(const Plan& plan, const Config& current, const Config& wanted) {
  const auto placement = [](const CpuPoolConfig& pool) {
    return std::tie(pool.workers, pool.cpus, pool.nodes, pool.smt, pool.pin);
  };
  if (std::ranges::equal(current.cpu, wanted.cpu, {}, placement, placement)) return plan;
  return wanted.cpu.size() == 1 ? replan(plan, wanted, wanted.cpu[0].name)
                                : make_plan(plan.machine, wanted);
}

bool gains_workers(const PoolPlan& from, const PoolPlan& to) {
  return std::ranges::any_of(to.threads, [&](const ThreadPlan& thread) {
    return std::ranges::count(to.threads, thread.node, &ThreadPlan::node) >
           std::ranges::count(from.threads, thread.node, &ThreadPlan::node);
  });
}

/// Growth comes first: undoing it needs no thread, where undoing a shrink would.
void apply_all(const std::vector<PoolChange>& changes) {
  std::vector<const PoolChange*> done;
  done.reserve(changes.size());
  try {
    for (const bool starts_threads : {true, false}) {
      for (const PoolChange& change : changes) {
        if (change.starts_threads != starts_threads) continue;
        change.apply();
        done.push_back(&change);
      }
    }
  } catch (const std::exception& failure) {
    std::string trouble;
    for (; !done.empty(); done.pop_back()) {
      try {
        done.back()->undo();
      } catch (const std::exception& again) {
        trouble = again.what();
      }
    }
    if (trouble.empty()) throw;
    throw std::runtime_error(std::string(failure.what()) + "; and a pool that had been changed " +
                             "keeps its new settings, because " + trouble);
  }
}

}  // namespace

void reconfigure_all(Runtime& runtime, const Config& wanted) {
  const Config current = runtime.config();
  if (wanted.io_cores != current.io_cores || wanted.strict != current.strict) {
    throw UsageError(std::string(wanted.strict != current.strict ? "strict" : "io_cores") +
                     " cannot change in a running runtime");
  }
  validate(wanted);
  require_same_pools("cpu", current.cpu, wanted.cpu);
  require_same_pools("io", current.io, wanted.io);
  require_same_pools("blocking", current.blocking, wanted.blocking);
  const Plan plan = runtime.plan();
  const Plan next = place_compute_pools(plan, current, wanted);

  std::vector<PoolChange> changes;
  for (std::size_t i = 0; i < current.cpu.size(); ++i) {
    auto* pool = &static_cast<ComputePool&>(Access::core(runtime.cpu(current.cpu[i].name)));
    changes.push_back({[&, pool, i] { pool->reconfigure(wanted.cpu[i], &next.pools[i]); },
                       [&, pool, i] { pool->reconfigure(current.cpu[i], &plan.pools[i]); },
                       gains_workers(plan.pools[i], next.pools[i])});
  }
  const auto add = [&](auto& pool, const auto& from, const auto& to, bool starts_threads) {
    static_cast<void>(replan(plan, wanted, to.name));  // For what it throws.
    changes.push_back({[&pool, &to] { pool.reconfigure(to); },
                       [&pool, &from] { pool.reconfigure(from); }, starts_threads});
  };
  for (std::size_t i = 0; i < current.blocking.size(); ++i) {
    const BlockingPoolConfig& to = wanted.blocking[i];
    add(runtime.blocking(to.name), current.blocking[i], to, to.prestart);
  }
  for (std::size_t i = 0; i < current.io.size(); ++i) {
    const IoPoolConfig& to = wanted.io[i];
    // Hooks cannot be compared, but an IO pool has none, and a change replaces its threads.
    if (changes_between(to.name, settings_of(current.io[i]), settings_of(to)).empty()) continue;
    add(runtime.io(to.name), current.io[i], to, true);
  }
  apply_all(changes);
}

}  // namespace bulkhead::detail
