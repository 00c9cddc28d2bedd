#pragma once

#include <string>

#include "tools/command/evidence.hpp"

namespace bulkhead::detail::command {

/// Why a compute pool that has work, and no finding, may still have a fault. Empty if the evidence
/// speaks for it. The text goes on from the pool's name.
std::string doubt_about(const Evidence& pool);

}  // namespace bulkhead::detail::command
