#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/config.hpp"
#include "bulkhead/settings.hpp"

namespace bulkhead::detail::admin {

/// Where a file gave a setting.
struct Origin {
  std::string pool;  ///< Empty outside a pool.
  std::string key;   ///< Empty for a pool's heading.
  std::size_t line = 0;
};

/// Throws `ConfigError`. A `line` of 0 is left out.
[[noreturn]] void refuse_at(std::string_view source, std::size_t line, const std::string& why);

/// Writes the text's settings over `config`. It checks keys and types, and leaves ranges to the
/// core.
std::vector<Origin> read_toml(std::string_view text, std::string_view source, Config& config);

/// One setting, whose value is as in a file, except that a word needs no quotes.
void assign(CpuPoolConfig& pool, const Setting& setting);
void assign(IoPoolConfig& pool, const Setting& setting);
void assign(BlockingPoolConfig& pool, const Setting& setting);

}  // namespace bulkhead::detail::admin
