#pragma once

#include <string>
#include <vector>

#include "tools/command/finding.hpp"

namespace bulkhead::detail::command {

/// Why a pool without a finding may still have a fault.
struct Doubt {
  std::string pool;  ///< Empty if it concerns the whole process.
  std::string text;
};

/// What a pool with nothing wrong could bear.
struct Sizing {
  std::string pool;
  Lines arithmetic;
};

struct Advice {
  std::vector<Finding> findings;  ///< One to a pool, beside "workers_off_cpu".
  std::vector<Doubt> doubts;
  std::vector<Sizing> sizing;
  bool saw_work = false;
};

/// A pure function.
Advice advise(const Observation& observation);

/// For a person. The commands in it name the process as `target`.
std::string advice_text(const Advice& advice, const std::string& target);

}  // namespace bulkhead::detail::command
