#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "bulkhead/detail/cancel/awaiting_task.hpp"
#include "bulkhead/detail/cancel/stop_scope.hpp"

namespace bulkhead::detail {

class Descriptor;
class FileCore;
class IoCore;
class Reactor;
class SocketCore;

enum class IoCode : unsigned char {
  open,
  close,
  read,
  write,
  read_some,
  write_all,
  stat,
  sync,
  rename,
  remove,
  make_directory,
  // The ring has nothing for these two.
  resize,
  list,
  // On a `SocketCore`.
  listen,
  accept,
  connect,
  receive,
  send,
  send_vectored,
};

/// What is asked of the kernel. All that it points to belongs to the caller.
struct IoRequest {
  IoCode code;
  int fd = -1;
  const char* path = nullptr;  ///< Of `fd`, if there is one: then it serves only in messages.
  void* data = nullptr;        ///< The buffer, the result, or the new path of a `rename`.
  std::size_t size = 0;
  std::uint64_t offset = 0;
  int flags = 0;
  unsigned mode = 0;
  unsigned alignment = 1;  ///< More under O_DIRECT.
  int error = 0;           ///< If set from the start, the request fails without being made.
  Descriptor* descriptor = nullptr;  ///< The owner of `fd`, if that is the library.
};

/// A request on its way. It lives in its caller's frame, and belongs to an IO thread from
/// `await_suspend` until the caller is resumed. For that long it keeps its `descriptor` open,
/// whoever closes it meanwhile.
struct [[nodiscard]] IoOperation : IoRequest, Resumption, StopListener, NativeAwaitable {
  enum class Stage : unsigned char {
    arriving,
    queued,
    watching,
    in_ring,
    with_helper,
    parked,    ///< In the ring, which waits for the socket and then makes the step.
    recalled,  ///< Parked, and the ring has been asked to give it back.
  };

  /// How a descriptor that may have nothing to give, or no room, is kept from holding a thread.
  enum class Approach : unsigned char {
    without_waiting,  ///< The kernel is told to fail rather than wait.
    once_ready,       ///< It cannot be told so: call only when the descriptor is ready.
    plainly,          ///< The descriptor is always ready, as a regular file is.
  };

  IoOperation(IoCore& pool, const IoRequest& request) noexcept;
  /// Only an operation that has not begun can move.
  IoOperation(IoOperation&& other) noexcept : IoRequest(other), StopListener{}, pool(other.pool) {
    other.descriptor = nullptr;
  }
  ~IoOperation();

  static bool is_operation() noexcept { return true; }
  bool await_ready() const noexcept { return false; }
  bool await_suspend(AwaitingTask caller);
  void await_resume();
  [[noreturn]] void throw_outcome() const;

  IoCore* pool;
  std::size_t done = 0;  ///< Bytes moved so far.
  Status status = Status::ok;
  bool uses_descriptor = false;

  // The IO thread's own.
  Stage stage = Stage::arriving;
  Approach approach = Approach::without_waiting;
  bool needs_helper = false;
  bool shuns_ring = false;
  bool has_turn = false;  ///< At a descriptor that was found ready.
  bool is_listening = false;
  bool is_interrupted = false;
  bool is_stop_posted = false;
  int helper_result = 0;
  unsigned closes_seen = 0;
  TimePoint stage_since;
  std::chrono::nanoseconds waited{};
  std::chrono::nanoseconds worked{};
  Reactor* reactor = nullptr;
  ListLink<IoOperation> in_reactor{};
  ListLink<IoOperation> in_queue{};
  ListLink<IoOperation> in_stops{};
  ListLink<IoOperation> in_descriptor{};
  List<IoOperation, &IoOperation::in_queue>* queue = nullptr;
};

struct [[nodiscard]] IoRead : IoOperation {
  using IoOperation::IoOperation;

  std::size_t await_resume() {
    IoOperation::await_resume();
    return done;
  }
};

/// Closes a descriptor, without waiting for that, and gives up one count of it.
struct DropDescriptor {
  void operator()(FileCore* file) const noexcept;
  void operator()(SocketCore* socket) const noexcept;
};

template <class Core>
using Owned = std::unique_ptr<Core, DropDescriptor>;

}  // namespace bulkhead::detail
