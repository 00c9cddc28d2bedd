#include "bulkhead/detail/base/assert.hpp"

#include <cstdio>
#include <cstdlib>

namespace bulkhead::detail {

void fail_assertion(const char* condition, const char* file, int line) noexcept {
  std::fprintf(stderr, "bulkhead: %s:%d: assertion failed: %s\n", file, line, condition);
  std::abort();
}

}  // namespace bulkhead::detail
