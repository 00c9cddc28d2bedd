#pragma once

#include <cstddef>
#include <memory>

#include "bulkhead/detail/base/sync.hpp"
#include "bulkhead/detail/cancel/awaiting_task.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"

namespace bulkhead::detail {

class FileCore;
class IoCore;
class SocketCore;
struct IoRequest;
struct OperationCore;

/// An IO operation, which starts when a `Task` awaits it, once. It holds the room for all that the
/// IO thread needs, so that it allocates nothing.
class [[nodiscard]] IoOperation : public NativeAwaitable {
 public:
  IoOperation(IoCore& pool, const IoRequest& request) noexcept;
  /// Only an operation that has not begun can move.
  IoOperation(IoOperation&& other) noexcept;
  ~IoOperation();

  static bool is_operation() noexcept { return true; }
  bool await_ready() const noexcept { return false; }
  bool await_suspend(AwaitingTask caller);
  void await_resume() { take_outcome(); }

 protected:
  /// Gives the bytes that were moved, or throws what ended the operation.
  std::size_t take_outcome();
  OperationCore& core() noexcept;

 private:
  static constexpr std::size_t core_size = 320;

  /// Where the core lies: on whole cache lines, since an IO thread must fetch each that it touches.
  /// An over-aligned type would not do, as another library's coroutine may not honour that.
  void* core_address() noexcept;

  alignas(void*) std::byte room_[core_size + cache_line - alignof(void*)];
};

/// An operation that gives its count of bytes.
class [[nodiscard]] IoRead : public IoOperation {
 public:
  using IoOperation::IoOperation;

  std::size_t await_resume() { return take_outcome(); }
};

/// Closes a descriptor, without waiting for that, and gives up one count of it.
struct DropDescriptor {
  void operator()(FileCore* file) const noexcept;
  void operator()(SocketCore* socket) const noexcept;
};

template <class Core>
using Owned = std::unique_ptr<Core, DropDescriptor>;

}  // namespace bulkhead::detail
