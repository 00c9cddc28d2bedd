// Changing the settings of all of a runtime's pools as one.

#include "runtime/reconfigure.hpp"

#include <algorithm>
#include <functional>

#include "runtime/pools/settings.hpp"
#include "runtime/pools/validate.hpp"
#include "runtime/text.hpp"

namespace bulkhead::detail {
namespace {

struct PoolChange {
  std::function<void()> apply;
  std::function<void()> undo;
  bool starts_threads;
  bool shares_cpus;  // With other pools of its kind, so that its place depends on theirs.
};

// Whether going from one to the other starts threads, the one thing that can fail after the checks.
bool starts_threads(const CpuPoolConfig& from, const CpuPoolConfig& to) {
  return to.workers == 0 || to.workers > from.workers || to.cpus != from.cpus ||
         to.nodes != from.nodes;
}
bool starts_threads(const IoPoolConfig& /*from*/, const IoPoolConfig& /*to*/) { return true; }
bool starts_threads(const BlockingPoolConfig& /*from*/, const BlockingPoolConfig& to) {
  return to.prestart;
}

template <class Face, class PoolConfig>
void add_changes(std::vector<PoolChange>& changes, Plan& trial, const Config& wanted,
                 const std::string& list, const std::vector<PoolConfig>& before,
                 const std::vector<PoolConfig>& after, Face& (Runtime::*find)(std::string_view),
                 Runtime& runtime) {
  if (!std::ranges::equal(before, after, {}, &PoolConfig::name, &PoolConfig::name)) {
    std::string names;
    for (const PoolConfig& pool : before) names += ' ' + in_quotes(pool.name);
    throw UsageError("pools cannot be added, removed, renamed or reordered in a running runtime: " +
                     list + (names.empty() ? " must stay empty" : " must hold" + names));
  }
  for (std::size_t i = 0; i < before.size(); ++i) {
    const PoolConfig& from = before[i];
    const PoolConfig& to = after[i];
    require_fixed_settings_kept(from, to);
    // Hooks cannot be compared, but an IO pool has none, and a change replaces its threads.
    if constexpr (std::same_as<PoolConfig, IoPoolConfig>) {
      if (changes_between(to.name, settings_of(from), settings_of(to)).empty()) continue;
    }
    trial = replan(trial, wanted, to.name);
    Face& pool = (runtime.*find)(to.name);
    changes.push_back({[&pool, &to] { pool.reconfigure(to); },
                       [&pool, &from] { pool.reconfigure(from); },
                       starts_threads(pool.config(), to),
                       std::same_as<PoolConfig, CpuPoolConfig> && before.size() > 1});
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
  Plan trial = runtime.plan();
  std::vector<PoolChange> changes;
  add_changes(changes, trial, wanted, "cpu", current.cpu, wanted.cpu, &Runtime::cpu, runtime);
  add_changes(changes, trial, wanted, "blocking", current.blocking, wanted.blocking,
              &Runtime::blocking, runtime);
  add_changes(changes, trial, wanted, "io", current.io, wanted.io, &Runtime::io, runtime);

  // Growth comes first: undoing it needs no thread, where undoing a shrink would.
  std::vector<const PoolChange*> done;
  done.reserve(changes.size());
  try {
    for (const bool starts : {true, false}) {
      for (const PoolChange& change : changes) {
        if (change.starts_threads != starts) continue;
        change.apply();
        done.push_back(&change);
      }
    }
    // Those that grew were placed before the others had made room.
    for (const PoolChange& change : changes) {
      if (change.starts_threads && change.shares_cpus) change.apply();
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

}  // namespace bulkhead::detail
