#pragma once

#include <memory>
#include <utility>

#include "bulkhead/detail/base/sharded_count.hpp"
#include "io/operation_core.hpp"

namespace bulkhead::detail {

/// A descriptor that the library owns: the part that files and sockets have in common.
///
/// Invariant: `fd` reaches the kernel only during a use, and is closed when the last use ends.
/// Being open is the owner of both counts, and no use begins after `close`. An operation that may
/// wait is enlisted before it looks at the mark, and `close` sets the mark before it looks at the
/// list, so one of the two sees the other.
class Descriptor {
 public:
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  void retain() noexcept { holders_.join(); }
  void drop() noexcept {
    if (holders_.leave()) destroy();
  }

  /// False once closed.
  bool begin_use() noexcept { return !is_closed() && uses_.try_join(); }
  void end_use() noexcept {
    if (uses_.leave()) close_fd();
  }

  /// Lets no more uses begin, and cancels those under way if they `may_wait`.
  void close() noexcept;
  /// As `close`, but gives the caller a descriptor for the same thing, or minus an error.
  int release() noexcept;
  bool is_closed() const noexcept { return is_closed_.load(relaxed); }

  // For reactors. After `delist`, `close` is not posting a stop for `op`, and will not.
  void enlist(OperationCore& op) noexcept;
  void delist(OperationCore& op) noexcept;

  /// "file" or "socket", for messages.
  virtual const char* kind() const noexcept = 0;

  const std::shared_ptr<IoCore> pool;
  // These two are set before the descriptor is given to its user.
  int fd = -1;
  bool may_wait = true;  ///< For a peer, and so for ever. Operations on storage end by themselves.

 protected:
  /// Its maker has one count of it, and must `close` it before that is dropped.
  explicit Descriptor(std::shared_ptr<IoCore> owner) noexcept : pool(std::move(owner)) { retain(); }
  virtual ~Descriptor() = default;

  /// The last use has ended, on a thread that must not be held up.
  virtual void close_fd() noexcept = 0;
  /// The last count is gone.
  virtual void destroy() noexcept { delete this; }

 private:
  ShardedCount<> holders_;
  ShardedCount<> uses_;
  std::atomic<bool> is_closed_{false};
  Lock lock_;
  List<OperationCore, &OperationCore::in_descriptor> waiting_;
};

/// Keeps a descriptor open while it lives. False if that was closed already.
class [[nodiscard]] DescriptorUse {
 public:
  explicit DescriptorUse(Descriptor& descriptor) noexcept
      : used_(descriptor.begin_use() ? &descriptor : nullptr) {}
  DescriptorUse(const DescriptorUse&) = delete;
  DescriptorUse& operator=(const DescriptorUse&) = delete;
  ~DescriptorUse() {
    if (used_ != nullptr) used_->end_use();
  }

  explicit operator bool() const noexcept { return used_ != nullptr; }

 private:
  Descriptor* used_;
};

/// What a `File` or a socket shows as its `fd()`: -1 if it is empty or closed.
inline int open_fd_of(const Descriptor* descriptor) noexcept {
  return descriptor != nullptr && !descriptor->is_closed() ? descriptor->fd : -1;
}

/// Whether a close of its descriptor would cancel the operation.
inline bool is_cancelled_by_close(const OperationCore& op) noexcept {
  return op.descriptor != nullptr && (op.descriptor->may_wait || !op.uses_descriptor);
}

/// An operation that counts as a use of `descriptor`.
template <class Operation = IoOperation>
Operation operation_on(Descriptor& descriptor, IoRequest request) noexcept {
  request.fd = descriptor.fd;
  request.descriptor = &descriptor;
  return {*descriptor.pool, request};
}

}  // namespace bulkhead::detail
