#pragma once

#include <cstdint>

namespace test {

/// The seed for randomised tests: BULKHEAD_SEED if that is set, otherwise new for each process.
/// The first call prints it, so that any failure can be repeated.
std::uint64_t seed();

}  // namespace test
