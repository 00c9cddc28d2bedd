#include "runtime/pools/validate.hpp"

#include <set>
#include <string>
#include <utility>

#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

constexpr std::size_t longest_name = 64;

class Checker {
 public:
  explicit Checker(std::string_view pool) : pool_(pool) {}

  /// `names` are those of the pools before this one.
  template <class PoolConfig>
  void check_pool(const PoolConfig& pool, std::set<std::string_view>& names) const {
    if (pool.name.empty() || pool.name.size() > longest_name) {
      refuse("name", std::to_string(pool.name.size()) + " bytes long",
             "from 1 to " + std::to_string(longest_name));
    }
    if (!names.insert(pool.name).second) refuse("name", "used twice", "different for each pool");
    for_each_setting<PoolConfig>(
        [&](const SettingRule& rule, auto field) { this->check(rule, pool.*field); });
    if constexpr (requires { pool.min_threads; }) {
      const auto most = static_cast<std::int64_t>(pool.max_threads);
      if (most != 0) check({"min_threads", 0, most}, pool.min_threads);
    }
  }

 private:
  [[noreturn]] void refuse(std::string_view field, const std::string& value,
                           const std::string& allowed) const {
    throw UsageError("pool " + in_quotes(pool_) + ": " + std::string(field) + " is " + value +
                     "; it must be " + allowed);
  }

  void check_range(const SettingRule& rule, auto value) const {
    if (std::cmp_less(value, rule.least) || std::cmp_greater(value, rule.most)) {
      refuse(rule.key, std::to_string(value),
             "from " + std::to_string(rule.least) + " to " + std::to_string(rule.most));
    }
  }

  void check(const SettingRule& rule, std::size_t count) const { check_range(rule, count); }

  void check(const SettingRule& rule, std::optional<int> number) const {
    if (number) check_range(rule, *number);
  }

  void check(const SettingRule& rule, Duration length) const {
    if (length.chrono().count() < rule.least) {
      refuse(rule.key, std::to_string(length.chrono().count()) + " ns",
             std::to_string(rule.least) + " ns or more");
    }
  }

  void check(const SettingRule& rule, const WhenFull& when_full) const {
    const WhenFull::Handler* handler = when_full.handler();
    if (when_full.policy() == WhenFull::hand_over && (handler == nullptr || !*handler)) {
      refuse(rule.key, "an empty handler", "a named policy or a function");
    }
  }

  /// Any flag or choice will do, and the plan checks CPUs and nodes against the machine.
  void check(const SettingRule& /*rule*/, const auto& /*value*/) const {}

  std::string_view pool_;
};

void validate(const Watch& watch) {
  const auto require = [](bool holds, const char* rule) {
    if (!holds) throw UsageError(std::string("watch: ") + rule);
  };
  const Duration shortest = std::chrono::milliseconds(1);
  require(watch.stall_after >= shortest, "stall_after must be 1 ms or more");
  require(watch.log_every >= shortest, "log_every must be 1 ms or more");
  require(watch.repeat_after >= Duration(), "repeat_after must not be negative");
  require(watch.warning_level > 0 && watch.warning_level <= watch.alarm_level,
          "warning_level must be above 0, and no more than alarm_level");
  require(watch.alarm_level <= 1, "alarm_level is a share of capacity, and must be 1 or less");
}

}  // namespace

void validate(const Config& config) {
  validate(config.watch);
  std::set<std::string_view> names;
  for (const auto& pool : config.cpu) Checker(pool.name).check_pool(pool, names);
  for (const auto& pool : config.io) Checker(pool.name).check_pool(pool, names);
  for (const auto& pool : config.blocking) Checker(pool.name).check_pool(pool, names);
}

}  // namespace bulkhead::detail
