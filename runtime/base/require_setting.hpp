#pragma once

#include "bulkhead/errors.hpp"

namespace bulkhead::detail {

inline void require_setting(bool holds, const char* otherwise) {
  if (!holds) throw UsageError(otherwise);
}

}  // namespace bulkhead::detail
