#pragma once

#include "runtime/cancel/await_chain.hpp"

namespace bulkhead::detail {

/// From the `Task` with this frame, which may be null, to the first of its job or a limit. That
/// task must not go on meanwhile, which keeps the others where they are too.
AwaitFrames frames_from(void* frame);

}  // namespace bulkhead::detail
