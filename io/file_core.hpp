#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/cancel/signal.hpp"
#include "bulkhead/file.hpp"
#include "bulkhead/mutex.hpp"
#include "io/calls.hpp"
#include "io/descriptor.hpp"

namespace bulkhead::detail {

/// The inside of a `File` or a `Directory`. Closing a file may take long, so the pool does it. The
/// operation for that is part of this object, so that it cannot fail for lack of memory.
class FileCore final : public Descriptor {
 public:
  FileCore(std::shared_ptr<IoCore> owner, std::string name) noexcept;

  /// Closes the file and waits for that. The first to call this gets any error.
  static Task<> close_and_wait(Ref<FileCore> file);

  const char* kind() const noexcept override { return "file"; }

  const std::string path;
  // These are set with `fd`.
  FileType type = FileType::unknown;
  unsigned alignment = 1;
  bool is_seekable = true;
  bool is_pollable = false;
  bool is_nonblocking = false;  ///< It is the library's own end of a pipe.
  bool appends = false;
  bool only_reads = false;
  bool is_local = false;  ///< It is a regular file on one of the `LocalDevices`.

  /// If an open finds that all of the file fits in here, it may read it and keep no descriptor.
  std::span<std::byte> room_for_all;
  std::optional<std::size_t> size_of_all;  ///< Set if it has.

  /// Helpers' calls at this file's position. Each holds the kernel's lock on that.
  std::atomic<unsigned> calls_at_position{0};

  ListLink<FileCore> in_table{};
  bool is_in_table = false;

 private:
  struct AfterClose;

  void close_fd() noexcept override;
  void destroy() noexcept override;

  OperationCore close_;  // Its `data` is this.
  Signal has_closed_;
  Mutex closers_;  // Held by the one that waits for `has_closed_`.
  bool is_close_awaited_ = false;
};

/// For an operation of a `File`.
inline FileCore& file_of(const OperationCore& op) noexcept {
  BULKHEAD_ASSERT(op.descriptor != nullptr && !is_on_socket(op));
  return static_cast<FileCore&>(*op.descriptor);
}

}  // namespace bulkhead::detail
