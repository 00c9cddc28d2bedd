#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "bulkhead/detail/io_operation.hpp"

// An operation is a series of steps, each one system call. What they are and what their results
// mean is the same on both back ends. A new kind of operation needs a case in `make_call`, in
// `absorb` and in `Ring::start`, and a word in `verb_of`.

namespace bulkhead::detail {

using IoQueue = List<IoOperation, &IoOperation::in_queue>;

inline bool is_stream(const IoOperation& op) noexcept {
  return op.code == IoCode::read_some || op.code == IoCode::write_all;
}

inline bool is_output(const IoOperation& op) noexcept {
  return op.code == IoCode::write || op.code == IoCode::write_all || op.code == IoCode::connect ||
         op.code == IoCode::send || op.code == IoCode::send_vectored;
}

/// When a ring's transfer is short and its own retry fails, it reports the bytes but leaves the
/// file's position behind them, so that the next would cover them again. It does not retry a read
/// that must not wait, and a descriptor that can be waited for has no position.
inline bool ring_could_lose_position(const IoOperation& op) noexcept {
  using enum IoOperation::Approach;
  return (op.code == IoCode::write_all && op.approach != once_ready) ||
         (op.code == IoCode::read_some && op.approach == plainly);
}

inline bool ring_can_do(const IoOperation& op) noexcept {
  if (ring_could_lose_position(op)) return false;
  return !op.needs_helper && op.code != IoCode::resize && op.code != IoCode::list;
}

inline bool ring_can_park(const IoOperation& op) noexcept {
  return !op.shuns_ring && op.code != IoCode::listen && op.code != IoCode::connect;
}

/// Such as `read`, and `read "a.dat"`. They read only what never changes.
const char* verb_of(const IoOperation& op) noexcept;
std::string summary_of(const IoOperation& op);

/// The next step of a read or a write.
struct Transfer {
  explicit Transfer(const IoOperation& op) noexcept;

  std::byte* data;
  unsigned size;
  std::int64_t offset;  ///< -1: the descriptor's own position.
  int flags;            ///< As for preadv2.
};

/// The path to give statx, which takes an empty one with a descriptor.
inline const char* stat_path(const IoOperation& op) noexcept { return op.fd < 0 ? op.path : ""; }

/// Makes the next step here, for as long as it takes. Gives its result, or minus the error.
int perform(IoOperation& op) noexcept;

/// Makes the next step here if that cannot block. False if it is still to be made.
bool try_perform(IoOperation& op, int& result) noexcept;

enum class Next : unsigned char {
  end,        ///< With `op.error` set if it failed.
  step,       ///< Make another.
  readiness,  ///< Make another when the descriptor is ready.
};

/// Takes in the result of a step.
Next absorb(IoOperation& op, int result) noexcept;

/// The one step of `IoCode::list`. It opens the `Descriptor` if need be and closes it at the end.
int list_some(IoOperation& op) noexcept;

// The part of `perform` and of `absorb` that is for sockets.
long call_on_socket(IoOperation& op) noexcept;
Next absorb_on_socket(IoOperation& op, int result) noexcept;

/// Makes a socket's first step on its caller's thread, if that is allowed, short and likely to
/// succeed. True if that ended the operation.
bool try_inline(IoOperation& op) noexcept;

}  // namespace bulkhead::detail
