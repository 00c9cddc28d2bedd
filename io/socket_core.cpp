#include "io/socket_core.hpp"

#include "io/reactor.hpp"

namespace bulkhead::detail {

SharedSocket::SharedSocket(IoCore& pool, const SocketOptions& options)
    : core_(new SocketCore(pool.share(), options)) {}

SharedSocket::SharedSocket(const SharedSocket& other) noexcept : core_(other.core_) {
  if (core_ != nullptr) core_->owners.add();
}

SharedSocket::~SharedSocket() {
  if (core_ != nullptr && core_->owners.drop()) delete core_;
}

bool SocketCore::begin_use() noexcept {
  unsigned state = state_.load(relaxed);
  while ((state & closed) == 0) {
    if (state_.compare_exchange_weak(state, state + one_use, relaxed)) return true;
  }
  return false;
}

void SocketCore::end_use() noexcept {
  // Each use releases its calls to the last.
  if (state_.fetch_sub(one_use, acq_rel) == (closed | one_use) && fd >= 0) {
    system_call(SYS_close, fd);
  }
}

void SocketCore::close() noexcept {
  if ((state_.fetch_or(closed, relaxed) & closed) != 0) return;
  if (pool->services().in_own_process()) {
    const Locked locked(lock_);  // Orders the mark against `enlist`.
    for (IoOperation* op = waiting_.front(); op != nullptr; op = waiting_.after(*op)) {
      op->reactor->post_stop(*op);
    }
  }
  end_use();
}

void SocketCore::enlist(IoOperation& op) noexcept {
  const Locked locked(lock_);
  waiting_.push_back(op);
}

void SocketCore::delist(IoOperation& op) noexcept {
  const Locked locked(lock_);
  waiting_.remove(op);
}

}  // namespace bulkhead::detail
