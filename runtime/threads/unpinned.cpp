#include "bulkhead/unpinned.hpp"

#include "runtime/threads/thread.hpp"

namespace bulkhead {

Unpinned::Unpinned() : pin_again_(detail::Thread::unpin()) {}
Unpinned::~Unpinned() { pin_again_(); }

}  // namespace bulkhead
