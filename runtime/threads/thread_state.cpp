#include "bulkhead/detail/threads/thread_state.hpp"

namespace bulkhead::detail {

constinit thread_local Strand* own_strand = nullptr;
constinit thread_local ThreadState this_thread{};

}  // namespace bulkhead::detail
