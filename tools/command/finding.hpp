#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/command/evidence.hpp"

namespace bulkhead::detail::command {

/// A fault, its evidence and its cure.
struct Finding {
  std::string kind;  ///< Such as "shallow_ring". Scripts rely on these.
  std::string pool{};
  std::string job{};
  std::string summary{};
  Lines arithmetic{};
  std::string remedy{};
  std::vector<Setting> settings{};  ///< To give to `bulkhead set`.
};

/// What one rule makes of the evidence: nothing, if the rule does not apply.
using Verdict = std::optional<Finding>;

/// `summary` goes on from the pool's name.
inline Finding about(const Evidence& pool, const char* kind, const std::string& summary,
                     const std::string& job = "") {
  return {.kind = kind,
          .pool = pool.after.name,
          .job = job,
          .summary = "Pool " + quoted_name(pool.after.name) + ' ' + summary};
}

}  // namespace bulkhead::detail::command
