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

void Descriptor::close() noexcept {
  if (is_closed_.exchange(true, relaxed)) return;
  // In a forked child, a thread of the parent may have held any lock, so the object stays.
  if (!pool->services().process.is_current()) return close_fd();
  {
    const Locked locked(lock_);  // Orders the mark against `enlist`.
    for (OperationCore* op = waiting_.front(); op != nullptr; op = waiting_.after(*op)) {
      op->reactor->post_stop(*op);
    }
  }
  if (uses_.leave_as_owner()) close_fd();
  [[maybe_unused]] const bool was_last = holders_.leave_as_owner();
  BULKHEAD_ASSERT(!was_last);  // The caller has a count.
}

int Descriptor::release() noexcept {
  if (!begin_use()) return -EBADF;
  // Operations that are still ending need the number to stay theirs.
  const auto spare = static_cast<int>(system_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 3));
  if (spare < 0) {
    end_use();
    return spare;
  }
  close();
  if (!uses_.leave()) return spare;
  system_call(SYS_close, spare);
  return fd;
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
