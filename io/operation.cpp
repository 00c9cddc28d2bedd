// An operation as its caller sees it: how it is awaited, named and thrown.

#include <array>

#include "bulkhead/io_error.hpp"
#include "io/io_core.hpp"
#include "io/socket_core.hpp"
#include "io/steps.hpp"
#include "runtime/text.hpp"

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
  if (op.socket != nullptr) return text + ' ' + in_quotes(op.socket->address().to_string());
  text += op.path != nullptr ? ' ' + in_quotes(op.path) : " descriptor " + std::to_string(op.fd);
  if (op.code == IoCode::rename) text += " to " + in_quotes(static_cast<const char*>(op.data));
  return text;
}

namespace {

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

bool IoOperation::await_suspend(std::coroutine_handle<> caller) {
  pool->services().require_own_process();
  capture(caller);
  if (home.executor == nullptr) [[unlikely]] {
    throw UsageError("IO must be awaited inside a job: give the coroutine to submit or run");
  }
  return pool->submit(*this);
}

void IoOperation::throw_outcome() const {
  if (status == Status::failed) throw IoError(error, account_of(*this), done);
  if (status == Status::rejected) {
    throw Rejected(account_of(*this) + ": pool " + in_quotes(pool->name()) + " has been shut down");
  }
  if (status == Status::timed_out) throw TimedOut(account_of(*this) + ": timed out", done);
  const bool closed = socket != nullptr && socket->is_closed();
  throw Cancelled(account_of(*this) + (closed ? ": the socket was closed" : ": cancelled"), done);
}

}  // namespace bulkhead::detail
