#include "runtime/pools/validate.hpp"

#include <set>
#include <string>

#include "runtime/base/text.hpp"
#include "runtime/topology/layout.hpp"

namespace bulkhead::detail {
namespace {

constexpr std::size_t most_jobs = std::size_t{1} << 30;
constexpr std::size_t longest_name = 64;

class Checker {
 public:
  explicit Checker(std::string_view pool) : pool_(pool) {}

  [[noreturn]] void refuse(std::string_view field, const std::string& value,
                           const std::string& allowed) const {
    throw UsageError("pool " + in_quotes(pool_) + ": " + std::string(field) + " is " + value +
                     "; it must be " + allowed);
  }

  template <class Number>
  void range(std::string_view field, Number value, std::type_identity_t<Number> least,
             std::type_identity_t<Number> most) const {
    if (value < least || value > most) {
      refuse(field, std::to_string(value),
             "from " + std::to_string(least) + " to " + std::to_string(most));
    }
  }

  void at_least(std::string_view field, Duration value, std::chrono::nanoseconds least) const {
    if (value < least) {
      refuse(field, std::to_string(value.chrono().count()) + " ns",
             std::to_string(least.count()) + " ns or more");
    }
  }

  template <class PoolConfig>
  void threads(const PoolConfig& pool, std::set<std::string_view>& names) const {
    if (pool.name.empty() || pool.name.size() > longest_name) {
      refuse("name", std::to_string(pool.name.size()) + " bytes long",
             "from 1 to " + std::to_string(longest_name));
    }
    if (!names.insert(pool.name).second) refuse("name", "used twice", "different for each pool");
    if (pool.nice) range("nice", *pool.nice, -20, 19);
    range("stack_size", pool.stack_size, std::size_t{64} << 10, std::size_t{1} << 30);
  }

  template <class PoolConfig>
  void admission(const PoolConfig& pool) const {
    range("capacity", pool.capacity, 0, most_jobs);
    range("max_active", pool.max_active, 1, most_jobs);
    at_least("max_wait", pool.max_wait, std::chrono::nanoseconds(1));
    const WhenFull::Handler* handler = pool.when_full.handler();
    if (pool.when_full.policy() == WhenFull::hand_over && (handler == nullptr || !*handler)) {
      refuse("when_full", "an empty handler", "a named policy or a function");
    }
  }

 private:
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
  for (const CpuPoolConfig& pool : config.cpu) {
    const Checker check(pool.name);
    check.threads(pool, names);
    check.admission(pool);
    check.range("workers", pool.workers, 0, most_threads);
    check.at_least("idle_spin", pool.idle_spin, {});
  }
  for (const IoPoolConfig& pool : config.io) {
    const Checker check(pool.name);
    check.threads(pool, names);
    check.range("threads", pool.threads, 0, 256);
    check.range("depth", pool.depth, 1, 8192);
  }
  for (const BlockingPoolConfig& pool : config.blocking) {
    const Checker check(pool.name);
    check.threads(pool, names);
    check.admission(pool);
    check.range("max_threads", pool.max_threads, 0, most_threads);
    check.range("min_threads", pool.min_threads, 0,
                pool.max_threads != 0 ? pool.max_threads : most_threads);
    check.at_least("keep_alive", pool.keep_alive, {});
  }
}

}  // namespace bulkhead::detail
