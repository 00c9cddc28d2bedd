// An operation as its caller sees it: how it is awaited, named and thrown.

#include <array>
#include <cstdint>
#include <new>

#include "bulkhead/detail/base/align.hpp"
#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/io_error.hpp"
#include "io/calls.hpp"
#include "io/io_core.hpp"
#include "io/socket_core.hpp"
#include "runtime/base/text.hpp"
#include "runtime/scheduler/trampoline.hpp"

namespace bulkhead::detail {

const char* verb_of(const OperationCore& op) noexcept {
  constexpr std::array verbs{
      "open",         "close",   "read",     "write",     "write",      "read",
      "write",        "stat",    "sync",     "rename",    "unlink",     "make directory",
      "resize",       "list",    "wait for", "listen on", "accept on",  "connect to",
      "receive from", "send to", "send to",  "send",      "receive on", "send from"};
  static_assert(verbs.size() == static_cast<std::size_t>(IoCode::send_datagram) + 1);
  if (op.code == IoCode::listen && op.flags < 0) return "bind";
  const bool is_rmdir = op.code == IoCode::remove && op.flags != 0;
  return is_rmdir ? "remove directory" : verbs[static_cast<std::size_t>(op.code)];
}

std::string summary_of(const OperationCore& op) {
  std::string text = verb_of(op);
  if (is_on_socket(op)) {
    if (op.code == IoCode::send_file) text += ' ' + in_quotes(op.path) + " to";
    text += ' ' + in_quotes(socket_of(op).address().to_string());
    if (op.code != IoCode::send_datagram) return text;
    return text + " to " + in_quotes(static_cast<const Message*>(op.data)->peer->to_string());
  }
  text += op.path != nullptr ? ' ' + in_quotes(op.path) : " descriptor " + std::to_string(op.fd);
  if (op.code == IoCode::rename) text += " to " + in_quotes(static_cast<const char*>(op.data));
  return text;
}

void require_room(std::span<std::byte> buffer, const char* call) {
  if (!buffer.empty()) return;
  throw UsageError(std::string(call) +
                   " was given no room, and its 0 would look like the end of the data");
}

namespace {

// A job that never has to wait still offers its worker to others after this many operations.
constexpr int inline_operations_per_slice = 16;

std::string account_of(const OperationCore& op) {
  std::string text = summary_of(op);
  if (op.done != 0) text += " after " + std::to_string(op.done) + " bytes";
  if (op.error == EINVAL && op.alignment != 1 && op.size != 0) {
    text += " (O_DIRECT needs address, length and offset in multiples of " +
            std::to_string(op.alignment) + ")";
  }
  return text;
}

}  // namespace

void* IoOperation::core_address() noexcept {
  static_assert(sizeof(OperationCore) <= core_size);
  return align_up(room_, cache_line);
}

OperationCore& IoOperation::core() noexcept {
  return *std::launder(static_cast<OperationCore*>(core_address()));
}

IoOperation::IoOperation(IoCore& pool, const IoRequest& request) noexcept {
  if (request.descriptor != nullptr) request.descriptor->retain();
  new (core_address()) OperationCore(pool, request);
}

IoOperation::IoOperation(IoOperation&& other) noexcept {
  OperationCore& source = other.core();
  BULKHEAD_ASSERT(!source.coroutine);
  new (core_address()) OperationCore(*source.pool, source);
  source.descriptor = nullptr;
}

IoOperation::~IoOperation() { core().~OperationCore(); }

bool IoOperation::await_suspend(AwaitingTask caller) {
  OperationCore& op = core();
  op.pool->services().process.require_current();
  op.capture(caller);
  // If the use is refused, the pool sees that the descriptor is closed and makes no call.
  op.uses_descriptor = op.descriptor != nullptr && op.descriptor->begin_use();
  choose_first_call(op);
  if (op.pool->submit(op)) return true;  // The caller may be running again from here on.
  this_thread.slice_left -= slice / inline_operations_per_slice;
  if (this_thread.slice_left > 0) return false;
  op.dispatch();
  return true;
}

std::size_t IoOperation::take_outcome() {
  OperationCore& op = core();
  if (std::exchange(op.uses_descriptor, false)) op.descriptor->end_use();
  if (op.status != Status::ok) [[unlikely]] {
    op.throw_outcome();
  }
  return op.done;
}

Ready IoWait::await_resume() {
  take_outcome();
  return readiness_of(core().flags);
}

OperationCore::~OperationCore() {
  if (uses_descriptor) descriptor->end_use();
  if (descriptor != nullptr) descriptor->drop();
}

void OperationCore::throw_outcome() const {
  BULKHEAD_ASSERT(status != Status::ok);
  if (status == Status::failed) throw IoError(error, account_of(*this), done);
  if (status == Status::rejected) {
    throw Rejected(account_of(*this) + ": pool " + in_quotes(pool->name()) + " has been shut down");
  }
  if (status == Status::timed_out) throw TimedOut(account_of(*this) + ": timed out", done);
  const bool closed = descriptor != nullptr && descriptor->is_closed();
  const std::string why =
      closed ? std::string("the ") + descriptor->kind() + " was closed" : "cancelled";
  throw Cancelled(account_of(*this) + ": " + why, done);
}

}  // namespace bulkhead::detail
