#include "tools/admin/config.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "bulkhead/admin.hpp"
#include "bulkhead/detail/base/for_admin.hpp"
#include "bulkhead/runtime.hpp"
#include "runtime/base/small_file.hpp"
#include "runtime/pools/setting_list.hpp"
#include "runtime/pools/settings.hpp"
#include "tools/admin/names.hpp"
#include "tools/admin/system.hpp"
#include "tools/admin/toml_settings.hpp"

namespace bulkhead::detail::admin {
namespace {

std::string read_config_file(const std::string& path) {
  // Without O_NONBLOCK, opening a FIFO would wait for a writer.
  const OwnedFd file = open_to_read(path.c_str(), O_NONBLOCK | O_NOCTTY);
  try {
    struct stat status{};
    if (!file || fstat(file.get(), &status) != 0) fail("open");
    if (!S_ISREG(status.st_mode)) refuse_at(path, 0, "this is not a regular file");
    std::optional<std::string> text = read_rest(file, max_config_bytes);
    if (!text) fail("read");
    return std::move(*text);
  } catch (const std::system_error& error) {
    refuse_at(path, 0, "cannot read the file: " + error.code().message());
  }
}

/// A text read over a base. It knows the line of each setting, and so can place any refusal.
class Document {
 public:
  Document(std::string_view text, std::string_view source, Config base)
      : config(std::move(base)), source_(source) {
    if (text.size() > max_config_bytes) {
      refuse_at(source, 0,
                "the file is over the limit of " + std::to_string(max_config_bytes) + " bytes");
    }
    origins_ = read_toml(text, source, config);
  }

  Config config;

  /// 0 if the text does not have the key.
  std::size_t line(std::string_view pool, std::string_view key) const {
    for (const Origin& origin : origins_) {
      if (origin.pool == pool && origin.key == key) return origin.line;
    }
    return 0;
  }

  [[noreturn]] void refuse(std::size_t line, const std::string& why) const {
    refuse_at(source_, line, why);
  }

  /// Calls into the core, whose refusals name the pool and then the key.
  void placing_refusals(const std::function<void()>& call) const {
    try {
      call();
    } catch (const UsageError& error) {
      refuse(line_of_refusal(error.what()), error.what());
    }
  }

 private:
  std::size_t line_of_refusal(std::string_view message) const {
    std::size_t heading = 0;
    // From the end, so that of two pools with one name the second is blamed.
    for (auto origin = origins_.rbegin(); origin != origins_.rend(); ++origin) {
      const std::string pool = "pool " + in_quotes(origin->pool) + ": ";
      for (const char* dot : {"", "."}) {
        if (message.starts_with(pool + dot + origin->key + ' ')) return origin->line;
      }
      if (heading == 0 && origin->key.empty() && message.starts_with(pool)) heading = origin->line;
    }
    if (message.starts_with("pool ")) return heading;
    std::size_t first = std::string_view::npos;
    for (const Origin& origin : origins_) {
      // Of the keys outside pools, those that the core can refuse all have two words.
      if (!origin.pool.empty() || origin.key.find('_') == std::string::npos) continue;
      const std::size_t at = message.find(origin.key);
      if (at < first) first = at, heading = origin.line;
    }
    return heading;
  }

  std::string_view source_;
  std::vector<Origin> origins_;
};

template <class PoolConfig>
void add_changes(const PoolConfig& before, const PoolConfig& after, std::vector<Change>& changes) {
  std::ranges::move(changes_between(before.name, settings_of(before), settings_of(after)),
                    std::back_inserter(changes));
}

template <class PoolConfig>
std::string pool_names(const std::vector<PoolConfig>& pools) {
  std::string names;
  for (const PoolConfig& pool : pools) names += (names.empty() ? "" : ", ") + in_quotes(pool.name);
  return '[' + names + ']';
}

/// Gives `wanted` the code that the running pools hold, and lists what else differs.
template <class PoolConfig>
void match_pools(const Document& file, const std::string& kind,
                 const std::vector<PoolConfig>& running, std::vector<PoolConfig>& wanted,
                 std::vector<Change>& changes) {
  if (!std::ranges::equal(running, wanted, {}, &PoolConfig::name, &PoolConfig::name)) {
    file.refuse(file.line("", kind), "the " + kind + " pools would change from " +
                                         pool_names(running) + " to " + pool_names(wanted) +
                                         ", which needs a restart");
  }
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if constexpr (requires { wanted[i].hooks; }) {
      wanted[i].hooks = running[i].hooks;
      if (running[i].when_full.handler() && file.line(wanted[i].name, "when_full") == 0) {
        wanted[i].when_full = running[i].when_full;
      }
    }
    add_changes(running[i], wanted[i], changes);
  }
}

/// `Runtime::reconfigure` does not read all of these, so a change to one would pass unnoticed.
void require_runtime_settings_kept(const Document& file, const Config& running) {
  const auto keep = [&](const std::string& key, const auto& was, const auto& is) {
    if (was != is) file.refuse(file.line("", key), "a change to " + key + " needs a restart");
  };
  const Config& wanted = file.config;
  keep("io_cores", running.io_cores, wanted.io_cores);
  keep("strict", running.strict, wanted.strict);
  keep("stall_after", running.watch.stall_after, wanted.watch.stall_after);
  keep("warning_level", running.watch.warning_level, wanted.watch.warning_level);
  keep("alarm_level", running.watch.alarm_level, wanted.watch.alarm_level);
  keep("repeat_after", running.watch.repeat_after, wanted.watch.repeat_after);
  keep("log_start", running.watch.log_start, wanted.watch.log_start);
  keep("log_every", running.watch.log_every, wanted.watch.log_every);
}

bool needs_restart(const Change& change) {
  bool is_fixed = false;
  const auto look = [&](const SettingRule& rule, auto /*field*/) {
    is_fixed |= rule.is_fixed && rule.key == change.key;
  };
  for_each_setting<CpuPoolConfig>(look);
  for_each_setting<IoPoolConfig>(look);
  for_each_setting<BlockingPoolConfig>(look);
  return is_fixed;
}

std::string restart_message(const Change& change) {
  return "pool " + in_quotes(change.pool) + ": a change to " + change.key + ", from " +
         change.before + " to " + change.after + ", needs a restart";
}

/// Starts from the settings as they were given, so that a size of 0 stays automatic.
template <class Face, class PoolConfig>
std::vector<Change> change_settings(Face& pool, const std::vector<PoolConfig>& given,
                                    const std::vector<Setting>& settings) {
  const PoolConfig& before = *std::ranges::find(given, pool.name(), &PoolConfig::name);
  PoolConfig after = before;
  for (const Setting& setting : settings) {
    if (std::ranges::count(settings, setting.key, &Setting::key) > 1) {
      throw ConfigError(in_quotes(setting.key) + " is given twice");
    }
    assign(after, setting);
  }
  if (after.name != before.name) throw ConfigError("a change to name needs a restart");
  std::vector<Change> changes;
  add_changes(before, after, changes);
  for (const Change& change : changes) {
    if (needs_restart(change)) throw ConfigError(restart_message(change));
  }
  pool.reconfigure(after);
  return changes;
}

}  // namespace

std::vector<Change> change_pool(Runtime& runtime, std::string_view pool,
                                const std::vector<Setting>& settings) {
  const std::vector<PoolPlan> pools = runtime.plan().pools;
  auto found = std::ranges::find(pools, pool, [](const PoolPlan& p) { return escaped(p.name); });
  if (found == pools.end()) found = std::ranges::find(pools, pool, &PoolPlan::name);
  if (found == pools.end()) {
    throw ConfigError("there is no pool " + in_quotes(pool) + "; the pools are " +
                      pool_names(pools));
  }
  const std::string& name = found->name;
  const Config given = runtime.config();
  if (found->kind == PoolKind::cpu) return change_settings(runtime.cpu(name), given.cpu, settings);
  if (found->kind == PoolKind::io) return change_settings(runtime.io(name), given.io, settings);
  return change_settings(runtime.blocking(name), given.blocking, settings);
}

}  // namespace bulkhead::detail::admin

namespace bulkhead {

Config parse_config(std::string_view toml, Config base, std::string_view source) {
  detail::admin::Document file(toml, source, std::move(base));
  const Config& config = file.config;
  file.placing_refusals([&] {
    detail::validate(config);
    make_plan(config.machine ? *config.machine : Machine::detect(), config);
  });
  return std::move(file.config);
}

ConfigFile::ConfigFile(const std::string& path, Config base) : base_(std::move(base)) {
  if (path.empty()) throw ConfigError("the path of the config file is empty");
  path_ = std::filesystem::absolute(path);
}

Config ConfigFile::load() const {
  return parse_config(detail::admin::read_config_file(path_), base_, path_);
}

std::vector<Change> ConfigFile::reload(Runtime& runtime) const {
  using namespace detail::admin;
  Document file(read_config_file(path_), path_, base_);
  const Config running = runtime.config();
  require_runtime_settings_kept(file, running);
  std::vector<Change> changes;
  match_pools(file, "cpu", running.cpu, file.config.cpu, changes);
  match_pools(file, "io", running.io, file.config.io, changes);
  match_pools(file, "blocking", running.blocking, file.config.blocking, changes);
  for (const Change& change : changes) {
    if (needs_restart(change)) {
      file.refuse(file.line(change.pool, change.key), restart_message(change));
    }
  }
  file.placing_refusals([&] { runtime.reconfigure(file.config); });
  return changes;
}

}  // namespace bulkhead
