// An operation as its caller sees it: how it is awaited, named and thrown.

#include <array>

#include "bulkhead/io_error.hpp"
#include "io/io_core.hpp"
#include "io/socket_core.hpp"
#include "io/steps.hpp"
#include "runtime/base/text.hpp"
#include "runtime/scheduler/trampoline.hpp"

namespace bulkhead::detail {

const char* verb_of(const IoOperation& op) noexcept {
  constexpr std::array verbs{"open",           "close",        "read",    "write",     "read",
                             "write",          "stat",         "sync",    "rename",    "unlink",
                             "make directory", "resize",       "list",    "listen on", "accept on",
                             "connect to",     "receive from", "send to", "send to"};
  static_assert(verbs.size() == static_cast<std::size_t>(IoCode::send_vectored) + 1);
  const bool is_rmdir = op.code == IoCode::remove && op.flags != 0;
  return is_rmdir ? "remove directory" : verbs[static_cast<std::size_t>(op.code)];
}

std::string summary_of(const IoOperation& op) {
  std::string text = verb_of(op);
  if (is_on_socket(op)) return text + ' ' + in_quotes(socket_of(op).address().to_string());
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

std::string account_of(const IoOperation& op) {
  std::string text = summary_of(op);
  if (op.done != 0) text += " after " + std::to_string(op.done) + " bytes";
  if (op.error == EINVAL && op.alignment != 1 && op.size != 0) {
    text += " (O_DIRECT needs address, length and offset in multiples of " +
            std::to_string(op.alignment) + ")";
  }
  return text;
}

}  // namespace

IoOperation::IoOperation(IoCore& pool, const IoRequest& request) noexcept
    : IoRequest(request), StopListener{}, pool(&pool) {
  if (descriptor != nullptr) descriptor->retain();
}

IoOperation::~IoOperation() {
  if (uses_descriptor) descriptor->end_use();
  if (descriptor != nullptr) descriptor->drop();
}

bool IoOperation::await_suspend(AwaitingTask caller) {
  pool->services().process.require_current();
  capture(caller);
  // If the use is refused, the pool sees that the descriptor is closed and makes no step.
  uses_descriptor = descriptor != nullptr && descriptor->begin_use();
  choose_first_step(*this);
  if (pool->submit(*this)) return true;
  this_thread.slice_left -= slice / inline_operations_per_slice;
  if (this_thread.slice_left > 0) return false;
  dispatch();
  return true;
}

void IoOperation::await_resume() {
  if (std::exchange(uses_descriptor, false)) descriptor->end_use();
  if (status != Status::ok) [[unlikely]] {
    throw_outcome();
  }
}

void IoOperation::throw_outcome() const {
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
