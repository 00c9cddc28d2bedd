#pragma once

#include <string>
#include <vector>

#include "bulkhead/plan.hpp"

namespace bulkhead::detail::command {

/// Something about the host that would hurt.
struct Hazard {
  std::string kind;
  std::string text;
};

struct Survey {
  Plan plan;
  std::vector<Hazard> hazards;
};

/// `input` describes a machine, and `config_file` the pools. Either may be empty.
Survey survey(const std::string& input, const std::string& config_file);

/// A box for each node, then the plan and the hazards.
std::string survey_text(const Survey& survey);

}  // namespace bulkhead::detail::command
