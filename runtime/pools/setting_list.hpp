#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <string_view>

#include "bulkhead/config.hpp"
#include "runtime/topology/layout.hpp"

// The one list of a pool's settings. Their text, their checks and the config file's keys all come
// from it. Users keep their files, so a key is never renamed or given a new meaning.

namespace bulkhead::detail {

struct SettingRule {
  std::string_view key;
  /// Of a number. A duration has only the first, in nanoseconds.
  std::int64_t least = 0;
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
  bool is_fixed = false;  ///< Running threads cannot change it.
};

template <class PoolConfig>
void for_each_admission_setting(auto&& visit) {
  constexpr std::int64_t most_jobs = 1 << 30;
  visit(SettingRule{"capacity", 0, most_jobs}, &PoolConfig::capacity);
  visit(SettingRule{"max_active", 1, most_jobs}, &PoolConfig::max_active);
  visit(SettingRule{"when_full"}, &PoolConfig::when_full);
  visit(SettingRule{"max_wait", 1}, &PoolConfig::max_wait);
}

template <class PoolConfig>
void for_each_placement_setting(auto&& visit) {
  visit(SettingRule{"cpus"}, &PoolConfig::cpus);
  visit(SettingRule{"nodes"}, &PoolConfig::nodes);
  visit(SettingRule{.key = "nice", .least = -20, .most = 19, .is_fixed = true}, &PoolConfig::nice);
  visit(SettingRule{.key = "stack_size", .least = 64 << 10, .most = 1 << 30, .is_fixed = true},
        &PoolConfig::stack_size);
}

/// Calls `visit(rule, pointer to member)` for each field but `name` and `hooks`, in their order.
template <std::same_as<CpuPoolConfig> PoolConfig>
void for_each_setting(auto&& visit) {
  visit(SettingRule{"workers", 0, most_threads}, &PoolConfig::workers);
  for_each_admission_setting<PoolConfig>(visit);
  for_each_placement_setting<PoolConfig>(visit);
  visit(SettingRule{"smt"}, &PoolConfig::smt);
  visit(SettingRule{"pin"}, &PoolConfig::pin);
  visit(SettingRule{"idle_spin"}, &PoolConfig::idle_spin);
}

template <std::same_as<IoPoolConfig> PoolConfig>
void for_each_setting(auto&& visit) {
  visit(SettingRule{"threads", 0, 256}, &PoolConfig::threads);
  visit(SettingRule{"depth", 1, 8192}, &PoolConfig::depth);
  visit(SettingRule{"backend"}, &PoolConfig::backend);
  for_each_placement_setting<PoolConfig>(visit);
}

template <std::same_as<BlockingPoolConfig> PoolConfig>
void for_each_setting(auto&& visit) {
  visit(SettingRule{"min_threads", 0, most_threads}, &PoolConfig::min_threads);
  visit(SettingRule{"max_threads", 0, most_threads}, &PoolConfig::max_threads);
  for_each_admission_setting<PoolConfig>(visit);
  visit(SettingRule{"keep_alive"}, &PoolConfig::keep_alive);
  visit(SettingRule{"prestart"}, &PoolConfig::prestart);
  visit(SettingRule{"growth"}, &PoolConfig::growth);
  for_each_placement_setting<PoolConfig>(visit);
}

/// The key of a setting that differs although it `is_fixed`, or an empty one if there is none.
template <class PoolConfig>
std::string_view changed_fixed_setting(const PoolConfig& before, const PoolConfig& after) {
  std::string_view changed;
  for_each_setting<PoolConfig>([&](const SettingRule& rule, auto field) {
    if constexpr (requires { before.*field != after.*field; }) {
      if (changed.empty() && rule.is_fixed && before.*field != after.*field) changed = rule.key;
    }
  });
  return changed;
}

}  // namespace bulkhead::detail
