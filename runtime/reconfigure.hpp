#pragma once

#include "bulkhead/runtime.hpp"

namespace bulkhead::detail {

void reconfigure_all(Runtime& runtime, const Config& wanted);

}  // namespace bulkhead::detail
