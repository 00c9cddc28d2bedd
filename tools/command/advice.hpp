#pragma once

#include <string>
#include <vector>

#include "tools/command/evidence.hpp"

namespace bulkhead::detail::command {

struct Finding {
  std::string kind;  ///< Such as "shallow_ring". Scripts rely on these.
  std::string pool{};
  std::string job{};
  std::string summary{};
  Lines arithmetic{};
  std::string remedy{};
  std::vector<Setting> settings{};  ///< To give to `bulkhead set`.
};

/// What a pool with nothing wrong could bear.
struct Sizing {
  std::string pool;
  Lines arithmetic;
};

struct Advice {
  std::vector<Finding> findings;  ///< At most one to a pool. None: all is well.
  std::vector<Sizing> sizing;
  bool saw_work = false;
};

/// A pure function.
Advice advise(const Observation& observation);

/// For a person. The commands in it name the process as `target`.
std::string advice_text(const Advice& advice, const std::string& target);

}  // namespace bulkhead::detail::command
