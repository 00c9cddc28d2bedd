#pragma once

#include "bulkhead/detail/threads/thread_state.hpp"

namespace bulkhead::detail {

/// Runs callbacks on the thread that dispatches them, or by courier if that is a timer or IO
/// thread. One that dispatches another returns first, so a long chain needs no deep stack.
ResumeTarget in_place() noexcept;

}  // namespace bulkhead::detail
