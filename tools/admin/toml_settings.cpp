#include "tools/admin/toml_settings.hpp"

// Always header-only, even where the system has it compiled, so that its namespace can be renamed.
#undef TOML_HEADER_ONLY
#undef TOML_SHARED_LIB
// toml++ asserts on some damaged files, such as "[=]", before it refuses them.
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include "bulkhead/admin.hpp"
#include "runtime/base/text.hpp"
#include "runtime/pools/setting_list.hpp"
#include "tools/admin/names.hpp"
#include "tools/admin/quantities.hpp"

namespace bulkhead::detail::admin {
namespace {

// The keys of each table. Users keep their files, so a key is never renamed or given a new meaning.

template <class PoolConfig>
  requires requires(PoolConfig pool) { pool.name; }
void keys(PoolConfig& pool, auto&& key) {
  key("name", pool.name);
  for_each_setting<PoolConfig>(
      [&](const SettingRule& rule, auto field) { key(rule.key, pool.*field); });
}

void keys(Watch& watch, auto&& key) {
  key("stall_after", watch.stall_after);
  key("warning_level", watch.warning_level);
  key("alarm_level", watch.alarm_level);
  key("repeat_after", watch.repeat_after);
  key("log_start", watch.log_start);
  key("log_every", watch.log_every);
}

struct FormatVersion {};

void keys(Config& config, auto&& key) {
  FormatVersion version;
  key("version", version);
  key("io_cores", config.io_cores);
  key("strict", config.strict);
  key("cpu", config.cpu);
  key("io", config.io);
  key("blocking", config.blocking);
  key("watch", config.watch);
}

std::string with_commas(std::span<const std::string_view> words) {
  std::string text;
  for (const std::string_view word : words) text.append(text.empty() ? "" : ", ").append(word);
  return text;
}

class TomlReader {
 public:
  explicit TomlReader(std::string_view source) : source_(source) {}

  std::vector<Origin> origins;

  template <class Section>
  void read_table(const toml::table& table, Section& section) {
    for (const auto& [key, node] : table) read_key(key.str(), node, section);
  }

  template <class Section>
  void read_key(std::string_view key, const toml::node& node, Section& section) {
    std::vector<std::string_view> known;
    bool found = false;
    keys(section, [&](std::string_view name, auto& field) {
      known.push_back(name);
      if (name != key) return;
      found = true;
      key_ = name;
      origins.push_back({pool_, std::string(name), node.source().begin.line});
      this->read(node, field);
    });
    if (found) return;
    std::string why = "there is no key " + in_quotes(key.substr(0, 64)) + " here; the nearest is " +
                      in_quotes(nearest(key, known)) + " (the keys are " + with_commas(known) + ")";
    if (!std::is_same_v<Section, Config> && (key == "strict" || key == "io_cores")) {
      why = std::string(key) + " is for the whole runtime: put it above the first [heading]";
    }
    refuse(node, why);
  }

  void read_version(const toml::node& node) const {
    if (!node.is_integer()) refuse(node, "version must be a whole number, without quotes");
    if (node.value_exact<std::int64_t>() != 1) {
      refuse(node, "version is " + shown(node) + ", and this program reads version 1");
    }
  }

 private:
  [[noreturn]] void refuse(const toml::node& node, const std::string& why) const {
    const std::string pool = pool_.empty() ? "" : "pool " + in_quotes(pool_) + ": ";
    if (source_.empty()) throw ConfigError(pool + why);
    refuse_at(source_, node.source().begin.line, pool + why);
  }

  [[noreturn]] void expected(const toml::node& node, const std::string& what) const {
    refuse(node, std::string(key_) + " is " + shown(node) + "; it must be " + what);
  }

  static std::string shown(const toml::node& node) {
    if (const auto* text = node.as_string()) return in_quotes(text->get().substr(0, 64));
    if (const auto* number = node.as_integer()) return std::to_string(number->get());
    if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
    if (node.is_floating_point()) return "a number with a point";
    if (node.is_array()) return "a list";
    return node.is_table() ? "a table" : "a date or a time";
  }

  static std::string word(const toml::node& node) {
    return node.value_exact<std::string>().value_or("");
  }

  /// One of the enumerators up to `last`, by its name.
  template <class Enum>
  Enum choice(const toml::node& node, Enum last) const {
    const std::string given = word(node);
    std::vector<std::string_view> names;
    for (int index = 0; index <= static_cast<int>(last); ++index) {
      const auto candidate = static_cast<Enum>(index);
      if (names.emplace_back(to_string(candidate)) == given) return candidate;
    }
    expected(node,
             "one of " + with_commas(names) +
                 (given.empty() ? "" : "; the nearest is " + in_quotes(nearest(given, names))));
  }

  std::int64_t whole(const toml::node& node, std::int64_t least, std::int64_t most,
                     const std::string& what) const {
    const auto number = node.value_exact<std::int64_t>();
    if (!number || *number < least || *number > most) expected(node, what);
    return *number;
  }

  void read(const toml::node& node, FormatVersion&) const { read_version(node); }

  void read(const toml::node& node, std::string& text) const {
    if (!node.is_string()) expected(node, "a text in quotes");
    text = word(node);
  }

  void read(const toml::node& node, bool& flag) const {
    if (!node.is_boolean()) expected(node, "true or false, without quotes");
    flag = node.as_boolean()->get();
  }

  void read(const toml::node& node, double& share) const {
    const auto number = node.is_number() ? node.value<double>() : std::nullopt;
    if (!number) expected(node, "a number, such as 0.7");
    share = *number;
  }

  void read(const toml::node& node, std::size_t& count) const {
    if (key_ != "stack_size") {
      count = whole(node, 0, INT64_MAX, "a whole number from 0 up, without quotes");
    } else if (const auto bytes = parse_bytes(word(node))) {
      count = *bytes;
    } else {
      count = whole(node, 0, INT64_MAX, "a number of bytes, or a size such as \"8MiB\"");
    }
  }

  void read(const toml::node& node, std::optional<std::size_t>& count) const {
    if (word(node) == "default") return count.reset();
    count = whole(node, 0, INT64_MAX, "a whole number from 0 up, or \"default\"");
  }

  void read(const toml::node& node, std::optional<int>& nice) const {
    if (word(node) == "default") return nice.reset();
    nice = static_cast<int>(whole(node, -20, 19, "from -20 to 19, or \"default\""));
  }

  void read(const toml::node& node, Duration& duration) const {
    const auto parsed = node.value_exact<std::int64_t>() == 0 ? std::optional(Duration())
                                                              : parse_duration(word(node));
    if (!parsed) {
      expected(node, R"(a time such as "250ms", in ns, us, ms, s, min or h; or "never")");
    }
    duration = *parsed;
  }

  void read(const toml::node& node, std::vector<int>& ids) const {
    const std::string what = "a list of the kernel's numbers, such as [2, 3]";
    if (!node.is_array()) expected(node, what);
    ids.clear();
    for (const toml::node& id : *node.as_array()) {
      ids.push_back(static_cast<int>(whole(id, 0, INT_MAX, what)));
    }
  }

  void read(const toml::node& node, IoBackend& backend) const {
    backend = choice(node, IoBackend::fallback);
  }

  void read(const toml::node& node, Pin& pin) const { pin = choice(node, Pin::none); }

  void read(const toml::node& node, Growth& growth) const {
    growth = choice(node, Growth::when_queue_is_full);
  }

  void read(const toml::node& node, WhenFull& when_full) const {
    const WhenFull::Policy policy = choice(node, WhenFull::hand_over);
    if (policy != WhenFull::hand_over) {
      when_full = policy;
    } else if (when_full.handler() == nullptr) {
      refuse(node, "when_full is \"hand_over\", but the program gave this pool no handler");
    }
  }

  void read(const toml::node& node, Watch& watch) {
    if (!node.is_table()) expected(node, "one table, headed [watch]");
    read_table(*node.as_table(), watch);
  }

  template <class PoolConfig>
    requires std::is_class_v<PoolConfig>
  void read(const toml::node& node, std::vector<PoolConfig>& pools) {
    const toml::array* list = node.as_array();
    if (list == nullptr || !(list->empty() || list->is_array_of_tables())) {
      expected(node, "a list of pools, each headed [[" + std::string(key_) + "]], or [] for none");
    }
    std::vector<PoolConfig> given;
    for (const toml::node& entry : *list) {
      const toml::table& table = *entry.as_table();
      PoolConfig pool;
      if (const toml::node* name = table.get("name")) read_key("name", *name, pool);
      const auto namesake = std::ranges::find(pools, pool.name, &PoolConfig::name);
      if (namesake != pools.end()) pool = *namesake;
      pool_ = pool.name;
      origins.push_back({pool_, "", table.source().begin.line});
      read_table(table, pool);
      pool_.clear();
      given.push_back(std::move(pool));
    }
    pools = std::move(given);
  }

  std::string_view source_;
  std::string pool_;
  std::string_view key_;
};

template <class PoolConfig>
void assign_to(PoolConfig& pool, const Setting& setting) {
  toml::table line;
  try {
    line = toml::parse("value = " + setting.value);
  } catch (const toml::parse_error&) {  // NOLINT(bugprone-empty-catch): then it is a bare word
  }
  if (line.size() != 1) line.insert_or_assign("value", setting.value);
  TomlReader("").read_key(setting.key, *line.get("value"), pool);
}

/// The line of `text`, as far as a message can show it.
std::string_view line_of(std::string_view text, std::size_t number) {
  for (; number > 1 && text.find('\n') != std::string_view::npos; --number) {
    text.remove_prefix(text.find('\n') + 1);
  }
  return text.substr(0, std::min<std::size_t>(text.find_first_of("\r\n"), 80));
}

}  // namespace

void refuse_at(std::string_view source, std::size_t line, const std::string& why) {
  throw ConfigError(printable(source) + (line != 0 ? ':' + std::to_string(line) : "") + ": " + why);
}

std::vector<Origin> read_toml(std::string_view text, std::string_view source, Config& config) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    refuse_at(source, 1, "the file is UTF-16; save it as UTF-8");
  }
  // toml++ recurses once for each part of a dotted key, and sets no limit.
  constexpr std::ptrdiff_t most_dots = 4096;
  if (std::ranges::count(text, '.') > most_dots) {
    refuse_at(source, 0, "the file has over " + std::to_string(most_dots) + " dots");
  }
  toml::table file;
  try {
    file = toml::parse(text);
  } catch (const toml::parse_error& error) {
    const std::size_t line = error.source().begin.line;
    refuse_at(source, line,
              "this is not TOML (" + printable(error.description()) +
                  "): " + printable(line_of(text, line)));
  }
  TomlReader reader(source.empty() ? "config" : source);
  // First, since a later version's keys would only mislead.
  if (const toml::node* version = file.get("version")) reader.read_version(*version);
  reader.read_table(file, config);
  return std::move(reader.origins);
}

void assign(CpuPoolConfig& pool, const Setting& setting) { assign_to(pool, setting); }
void assign(IoPoolConfig& pool, const Setting& setting) { assign_to(pool, setting); }
void assign(BlockingPoolConfig& pool, const Setting& setting) { assign_to(pool, setting); }

}  // namespace bulkhead::detail::admin
