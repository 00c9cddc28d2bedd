#pragma once

#include "bulkhead/dump.hpp"
#include "runtime/pools/shutdown.hpp"

namespace bulkhead::detail {

Dump take_dump(const Services& services, Pools pools);

}  // namespace bulkhead::detail
