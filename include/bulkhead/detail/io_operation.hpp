#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "bulkhead/detail/scope.hpp"

namespace bulkhead::detail {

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
  SocketCore* socket = nullptr;
};

/// A request on its way. It lives in its caller's frame, and belongs to an IO thread from
/// `await_suspend` until the caller is resumed.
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

  IoOperation(IoCore& pool, const IoRequest& request) noexcept
      : IoRequest(request), StopListener{}, pool(&pool) {}
  /// Only an operation that has not begun can move.
  IoOperation(IoOperation&& other) noexcept : IoOperation(*other.pool, other) {}

  bool await_ready() const noexcept { return false; }
  bool await_suspend(std::coroutine_handle<> caller);
  void await_resume() const {
    if (status != Status::ok) [[unlikely]] {
      throw_outcome();
    }
  }
  [[noreturn]] void throw_outcome() const;

  IoCore* pool;
  std::size_t done = 0;  ///< Bytes moved so far.
  Status status = Status::ok;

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
  ListLink<IoOperation> in_socket{};
  List<IoOperation, &IoOperation::in_queue>* queue = nullptr;
};

struct [[nodiscard]] IoRead : IoOperation {
  using IoOperation::IoOperation;

  std::size_t await_resume() const {
    IoOperation::await_resume();
    return done;
  }
};

struct Descriptor;

/// Has the pool close the descriptor, without waiting for that.
struct DropDescriptor {
  void operator()(Descriptor* descriptor) const noexcept;
};

using OwnedDescriptor = std::unique_ptr<Descriptor, DropDescriptor>;

}  // namespace bulkhead::detail
