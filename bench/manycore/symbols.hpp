#pragma once

#include <string>

#include "bench/manycore/measurement.hpp"

namespace manycore {

/// The file and line of an address in this program, and those that it was inlined into, as in
/// "list.hpp:40 < job.cpp:12". Throws if llvm-symbolizer fails.
std::string source_of(CodeAddress address);

}  // namespace manycore
