#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "bulkhead/ready.hpp"
#include "io/gather.hpp"
#include "io/operation_core.hpp"

// An operation is a series of system calls. What they are and what their results
// mean is the same on both back ends. A new kind of operation needs a case in `make_call`, in
// `absorb` and in `Ring::start`, and a word in `verb_of`.

namespace bulkhead::detail {

using IoQueue = List<OperationCore, &OperationCore::in_queue>;

/// A cached transfer is copied on the IO thread. Between calls, others get a turn and stops are
/// seen.
inline constexpr std::size_t longest_transfer = std::size_t{4} << 20;

inline bool is_on_socket(const OperationCore& op) noexcept { return op.code >= IoCode::listen; }

inline bool is_stream(const OperationCore& op) noexcept {
  return op.code == IoCode::read_some || op.code == IoCode::write_all;
}

inline bool is_output(const OperationCore& op) noexcept {
  using enum IoCode;
  return op.code == write || op.code == write_vectored || op.code == write_all ||
         op.code == connect || op.code == send || op.code == send_vectored ||
         op.code == send_file || op.code == send_datagram;
}

/// Whether it may wait for a peer, and so must meet the other waiters of its descriptor.
inline bool may_await_peer(const OperationCore& op) noexcept {
  return is_stream(op) || op.code == IoCode::wait || is_on_socket(op);
}

/// For the two vectored operations.
inline Gather& gather_of(const OperationCore& op) noexcept {
  return *static_cast<Gather*>(op.data);
}

/// The ring is given only calls that it neither makes on the IO thread, where they might block, nor
/// gets wrong. It opens and closes in the call that submits. It leaves a descriptor's position
/// where it was after a transfer that it queued or retried, so it gets no streams.
inline bool ring_can_do(const OperationCore& op) noexcept {
  return !op.needs_helper && !is_stream(op) && op.code != IoCode::open &&
         op.code != IoCode::close && op.code != IoCode::resize && op.code != IoCode::list;
}

/// A ring outlives its process for a moment, and would keep the port of a bound socket that it
/// polls.
inline bool ring_can_park(const OperationCore& op) noexcept {
  return !op.shuns_ring && (op.code == IoCode::receive || op.code == IoCode::send ||
                            op.code == IoCode::send_vectored);
}

/// Between `Ready` and the `flags` of a wait. The first throws `UsageError` for `none`.
int events_for(Ready awaited);
Ready readiness_of(int events) noexcept;

/// Throws `UsageError` for an empty buffer, whose count would look like the end of the data.
void require_room(std::span<std::byte> buffer, const char* call);

/// Such as `read`, and `read "a.dat"`. They read only what never changes.
const char* verb_of(const OperationCore& op) noexcept;
std::string summary_of(const OperationCore& op);

/// The next call of a read or a write.
struct Transfer {
  explicit Transfer(const OperationCore& op) noexcept;

  std::byte* data;
  unsigned size;
  std::int64_t offset;  ///< -1: the descriptor's own position.
};

/// Makes the next call of a read or a write, of `most` bytes at most. `flags` are as for preadv2.
long transfer(const OperationCore& op, int flags = 0, std::size_t most = SIZE_MAX) noexcept;

/// Whether the descriptor is ready in the operation's direction.
bool is_ready(const OperationCore& op) noexcept;

/// Sets `approach` and `needs_helper` from what is known of the descriptor.
void choose_first_call(OperationCore& op) noexcept;

/// The path to give statx, which takes an empty one with a descriptor.
inline const char* stat_path(const OperationCore& op) noexcept { return op.fd < 0 ? op.path : ""; }

/// Makes the next call here, for as long as it takes. Gives its result, or minus the error.
int perform(OperationCore& op) noexcept;

/// Makes the next call here if that cannot block. False if it is still to be made. `result` starts
/// at 0.
bool try_perform(OperationCore& op, int& result) noexcept;

enum class Next : unsigned char {
  end,        ///< With `op.error` set if it failed.
  call,       ///< Make another.
  readiness,  ///< Make another when the descriptor is ready.
};

/// Takes in the result of a call.
Next absorb(OperationCore& op, int result) noexcept;

/// All the calls of `IoCode::list`, for one batch of entries. It opens the descriptor if need be
/// and closes it at the end.
int list_some(OperationCore& op) noexcept;

/// A file that is leased to another process is left unopened, for `IoPool::open` to try again.
long open_file(const OperationCore& op) noexcept;
/// True if it has opened the file, which it does only if that cannot block.
bool try_open_file(OperationCore& op) noexcept;
/// Whether a close cannot block.
bool closes_at_once(const OperationCore& op) noexcept;

// The part of `perform` and of `try_perform` that is for streams. The first also serves a `File`
// that `may_wait`.
long call_on_stream(OperationCore& op) noexcept;
bool try_on_stream(OperationCore& op, int& result) noexcept;

// The part of `choose_first_call`, `perform` and `absorb` that is for sockets.
void choose_first_call_on_socket(OperationCore& op) noexcept;
long call_on_socket(OperationCore& op) noexcept;
Next absorb_on_socket(OperationCore& op, int result) noexcept;

/// Makes a socket's first call on its caller's thread, if that is allowed, short and likely to
/// succeed. True if that ended the operation.
bool try_inline(OperationCore& op) noexcept;

}  // namespace bulkhead::detail
