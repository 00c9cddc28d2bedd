#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "bulkhead/config.hpp"

namespace bulkhead {

/// A pool's setting as text, such as `idle_spin` and `50us`, or `cpus` and `[2, 3]`.
struct Setting {
  std::string key;
  std::string value;
};

/// Each setting as a config file would give it, in the order of the fields, without `name` and
/// `hooks`. For any thread; throws only `std::bad_alloc`.
std::vector<Setting> settings_of(const CpuPoolConfig& config);
std::vector<Setting> settings_of(const IoPoolConfig& config);
std::vector<Setting> settings_of(const BlockingPoolConfig& config);

/// One setting that a `reconfigure` changed.
struct Change {
  std::chrono::system_clock::time_point time;
  std::string pool;
  std::string key;
  std::string before;
  std::string after;
};

}  // namespace bulkhead
