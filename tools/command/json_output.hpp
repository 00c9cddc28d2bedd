#pragma once

// What `--json` prints where that is not the endpoint's own answer. Each is one line.

#include <cstddef>
#include <string>
#include <vector>

#include "tools/command/advice.hpp"
#include "tools/command/failure.hpp"
#include "tools/command/stacks.hpp"
#include "tools/command/topo.hpp"

namespace bulkhead::detail::command {

std::string json_of(const Survey& survey);
std::string json_of(const Advice& advice, const Observation& observation);
std::string json_of(const Failure& failure);
/// The later snapshot, and for each pool the rates since the earlier.
std::string json_of(const admin::Snapshot& earlier, const std::string& later);
std::string json_with_stacks(const std::string& listing, const std::vector<Stack>& stacks);
std::string json_of_settings(const admin::Snapshot& snapshot, const std::string& changes);
std::string json_of_trace(const std::string& file, std::size_t bytes);

}  // namespace bulkhead::detail::command
