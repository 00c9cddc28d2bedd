#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "bulkhead/detail/base/borrowed.hpp"
#include "bulkhead/detail/io/io_operation.hpp"
#include "bulkhead/detail/io/parts.hpp"
#include "bulkhead/errors.hpp"
#include "bulkhead/io_error.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// What kind of thing a name or a descriptor stands for.
enum class FileType : unsigned char {
  unknown,
  regular,
  directory,
  symlink,
  fifo,
  socket,
  character_device,
  block_device,
};

/// The enumerator's name.
std::string_view to_string(FileType type) noexcept;

/// What `stat` says of a file.
struct FileStatus {
  FileType type = FileType::unknown;
  std::uint64_t size = 0;
  unsigned permissions = 0;  ///< The low twelve bits of the mode.
  unsigned links = 0;        ///< How many names it has.
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::chrono::system_clock::time_point modified{};
};

/// The default is to read a file that exists. `append` and the next three each imply `write`.
struct OpenOptions {
  bool read = true;
  bool write = false;
  bool append = false;     ///< Every write goes to the end, in one piece, whatever its offset.
  bool create = false;     ///< If it does not exist.
  bool exclusive = false;  ///< Create it, and fail if it exists.
  bool truncate = false;
  bool direct = false;  ///< O_DIRECT: see `File::alignment`.
  bool follow_symlink = true;
  unsigned permissions = 0666;  ///< For a new file, less the umask.
};

/// An open file, from `IoPool::open`. Any thread may call its members, and any number of operations
/// may be under way at once. It may outlive its runtime; its operations but `close` are then
/// rejected.
///
/// An operation starts when a `Task` awaits it, and throws as those of `IoPool` do. On an empty
/// `File`, every member but `close`, `fd` and the test for being open throws `UsageError`.
class File {
 public:
  /// An empty one.
  File() = default;
  /// For the library's own use.
  explicit File(detail::Owned<detail::FileCore> core) noexcept : core_(std::move(core)) {}

  /// Fills the buffer from `offset`. Gives the number of bytes read, which is short only at the end
  /// of the file.
  detail::IoRead read(detail::BorrowedBuffer buffer BULKHEAD_BORROWED, std::uint64_t offset) const;

  /// Writes all of the bytes, or throws an error that has `bytes_done()`.
  detail::IoOperation write(detail::BorrowedBytes bytes BULKHEAD_BORROWED,
                            std::uint64_t offset) const;
  detail::IoOperation write(detail::BorrowedText text BULKHEAD_BORROWED,
                            std::uint64_t offset) const {
    return write(detail::bytes_of(text), offset);
  }
  /// As `write` of the parts joined. They are a braced list or a container of bytes or text.
  Task<> write_vectored(const detail::Parts& parts, std::uint64_t offset) const;

  /// These are `IoPool`'s, at the file's own position. A pipe or a terminal has no other.
  detail::IoRead read_some(detail::BorrowedBuffer buffer BULKHEAD_BORROWED) const;
  detail::IoOperation write_all(detail::BorrowedBytes bytes BULKHEAD_BORROWED) const;
  detail::IoOperation write_all(detail::BorrowedText text BULKHEAD_BORROWED) const {
    return write_all(detail::bytes_of(text));
  }

  detail::IoOperation sync() const;       ///< fsync
  detail::IoOperation sync_data() const;  ///< fdatasync
  /// Cuts the file to `size` bytes, or extends it with zeros.
  detail::IoOperation resize(std::uint64_t size) const;
  /// Of the open file, whatever has become of its name.
  Task<FileStatus> stat() const;

  /// Lets pending operations finish, but cancels those on a FIFO, a terminal or the like. Later
  /// ones throw `Cancelled`. It ends once the descriptor is closed, and is never cancelled or
  /// rejected. A `File` that is dropped instead is closed in the background, and a failure of that
  /// goes to `Config::on_error`.
  Task<> close() const;

  /// False once closed.
  explicit operator bool() const noexcept { return fd() >= 0; }
  /// -1 if not open.
  int fd() const noexcept;
  /// As it was given to `open`.
  const std::string& path() const;
  /// As it was found at the open.
  FileType type() const;
  /// What addresses, lengths and offsets must be multiples of: 1 unless opened `direct`.
  std::size_t alignment() const;

 private:
  friend struct detail::Access;

  detail::FileCore& core() const;

  detail::Owned<detail::FileCore> core_;
};

/// What `IoPool::read_head` gives.
struct FileHead {
  std::size_t size = 0;  ///< Of what is in the buffer.
  File rest;             ///< Open, unless the file ended before the buffer did.
};

}  // namespace bulkhead
