// A pool's settings as text, and what differs between two sets of them.

#include "runtime/pools/settings.hpp"
#include "runtime/base/number_text.hpp"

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
std::string as_text(Growth growth) { return std::string(to_string(growth)); }

using Settings = std::vector<Setting>;

Settings operator+(Settings first, const Settings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Settings admission_of(const auto& config) {
  return {{"capacity", as_text(config.capacity)},
          {"max_active", as_text(config.max_active)},
          {"when_full", as_text(config.when_full)},
          {"max_wait", as_text(config.max_wait)}};
}

Settings placement_of(const auto& config) {
  return {{"cpus", as_text(config.cpus)},
          {"nodes", as_text(config.nodes)},
          {"nice", as_text(config.nice)},
          {"stack_size", as_text(config.stack_size)}};
}

}  // namespace

Settings settings_of(const CpuPoolConfig& config) {
  return Settings{{"workers", as_text(config.workers)}} + admission_of(config) +
         placement_of(config) +
         Settings{{"smt", as_text(config.smt)}, {"idle_spin", as_text(config.idle_spin)}};
}

Settings settings_of(const IoPoolConfig& config) {
  return Settings{{"threads", as_text(config.threads)},
                  {"depth", as_text(config.depth)},
                  {"backend", as_text(config.backend)}} +
         placement_of(config);
}

Settings settings_of(const BlockingPoolConfig& config) {
  return Settings{{"min_threads", as_text(config.min_threads)},
                  {"max_threads", as_text(config.max_threads)}} +
         admission_of(config) +
         Settings{{"keep_alive", as_text(config.keep_alive)},
                  {"prestart", as_text(config.prestart)},
                  {"growth", as_text(config.growth)}} +
         placement_of(config);
}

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

std::list<Change> detail::changes_between(std::string_view pool, const Settings& before,
                                          const Settings& after) {
  std::list<Change> changes;
  const auto now = std::chrono::system_clock::now();
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i].value == after[i].value) continue;
    changes.push_back({now, std::string(pool), before[i].key, before[i].value, after[i].value});
  }
  return changes;
}

}  // namespace bulkhead
