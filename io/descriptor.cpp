#include "io/descriptor.hpp"

#include "bulkhead/detail/base/assert.hpp"
#include "io/file_core.hpp"
#include "io/reactor.hpp"
#include "io/socket_core.hpp"

namespace bulkhead::detail {

void DropDescriptor::operator()(FileCore* file) const noexcept {
  Ref<Descriptor>::adopt(file)->close();
}

void DropDescriptor::operator()(SocketCore* socket) const noexcept {
  Ref<Descriptor>::adopt(socket)->close();
}

bool Descriptor::begin_use() noexcept {
  unsigned state = state_.load(relaxed);
  while ((state & closed) == 0) {
    if (state_.compare_exchange_weak(state, state + one_use, relaxed)) return true;
  }
  return false;
}

void Descriptor::end_use() noexcept {
  note_release(&state_);
  // Each use releases its calls to the last, in this same subtraction.
  const unsigned before = state_.fetch_sub(one_use, acq_rel);
  BULKHEAD_ASSERT(before > one_use);  // Being open is itself a use.
  if (before != (closed | one_use)) return;
  note_acquire(&state_);
  close_fd();
}

void Descriptor::close() noexcept {
  if ((state_.fetch_or(closed, relaxed) & closed) != 0) return;
  if (pool->services().process.is_current()) {
    const Locked locked(lock_);  // Orders the mark against `enlist`.
    for (OperationCore* op = waiting_.front(); op != nullptr; op = waiting_.after(*op)) {
      op->reactor->post_stop(*op);
    }
  }
  end_use();
}

void Descriptor::enlist(OperationCore& op) noexcept {
  const Locked locked(lock_);
  waiting_.push_back(op);
}

void Descriptor::delist(OperationCore& op) noexcept {
  const Locked locked(lock_);
  waiting_.remove(op);
}

}  // namespace bulkhead::detail
