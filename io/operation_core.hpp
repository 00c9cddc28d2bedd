#pragma once

#include <chrono>
#include <cstddef>

#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/detail/io/io_operation.hpp"
#include "io/io_request.hpp"

namespace bulkhead::detail {

class Reactor;

/// The inside of an `IoOperation`: a request on its way. It lives in its caller's frame, and
/// belongs to an IO thread from `IoCore::submit` until the caller is resumed. For that long it
/// keeps its `descriptor` open, whoever closes it meanwhile.
struct OperationCore : IoRequest, Resumption, ListedWait {
  enum class Stage : unsigned char {
    arriving,
    queued,
    watching,
    in_ring,
    with_helper,
    parked,    ///< In the ring, which waits for the socket and then makes the call.
    recalled,  ///< Parked, and the ring has been asked to give it back.
  };

  /// How a descriptor that may have nothing to give, or no room, is kept from holding a thread.
  enum class Approach : unsigned char {
    without_waiting,  ///< The kernel is told to fail rather than wait.
    once_ready,       ///< It cannot be told so: call only when the descriptor is ready.
    plainly,          ///< The descriptor is always ready, as a regular file is.
  };

  /// Takes over one count of the request's `descriptor`, if it has one.
  OperationCore(IoCore& pool, const IoRequest& request) noexcept
      : IoRequest(request), ListedWait{}, pool(&pool) {}
  OperationCore(const OperationCore&) = delete;
  OperationCore& operator=(const OperationCore&) = delete;
  ~OperationCore();

  /// For an operation that has ended, and not with `Status::ok`.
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
  ListLink<OperationCore> in_reactor{};
  ListLink<OperationCore> in_queue{};
  ListLink<OperationCore> in_stops{};
  ListLink<OperationCore> in_descriptor{};
  List<OperationCore, &OperationCore::in_queue>* queue = nullptr;
};

}  // namespace bulkhead::detail
