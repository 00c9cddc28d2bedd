// A pool's settings as text, and as they are in force.

#include "runtime/pools/settings.hpp"
#include "runtime/base/number_text.hpp"
#include "runtime/pools/setting_list.hpp"

namespace bulkhead {
namespace {

std::string as_text(std::size_t count) { return std::to_string(count); }
std::string as_text(bool flag) { return flag ? "true" : "false"; }
std::string as_text(std::optional<int> nice) { return nice ? std::to_string(*nice) : "default"; }

std::string as_text(Duration length) { return detail::exact_time(length); }

std::string as_text(const std::vector<int>& ids) {
  std::string list;
  for (const int id : ids) list += (list.empty() ? "" : ", ") + std::to_string(id);
  return '[' + list + ']';
}

std::string as_text(const WhenFull& when_full) {
  return std::string(to_string(when_full.policy()));
}
std::string as_text(IoBackend backend) { return std::string(to_string(backend)); }
std::string as_text(Pin pin) { return std::string(to_string(pin)); }
std::string as_text(Growth growth) { return std::string(to_string(growth)); }

using Settings = std::vector<Setting>;

template <class PoolConfig>
Settings list_settings(const PoolConfig& config) {
  Settings settings;
  detail::for_each_setting<PoolConfig>([&](const detail::SettingRule& rule, auto field) {
    settings.push_back({std::string(rule.key), as_text(config.*field)});
  });
  return settings;
}

}  // namespace

Settings settings_of(const CpuPoolConfig& config) { return list_settings(config); }
Settings settings_of(const IoPoolConfig& config) { return list_settings(config); }
Settings settings_of(const BlockingPoolConfig& config) { return list_settings(config); }

CpuPoolConfig detail::in_force(CpuPoolConfig config, const PoolPlan& plan) {
  if (config.workers == 0) config.workers = plan.threads.size();
  return config;
}

IoPoolConfig detail::in_force(IoPoolConfig config, const PoolPlan& plan) {
  if (config.threads == 0) config.threads = plan.threads.size();
  return config;
}

BlockingPoolConfig detail::in_force(BlockingPoolConfig config, const PoolPlan& plan) {
  if (config.max_threads == 0) config.max_threads = std::max(config.min_threads, plan.max_threads);
  return config;
}

}  // namespace bulkhead
