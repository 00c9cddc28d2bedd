#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bulkhead/file.hpp"

namespace bulkhead {

/// One name in a directory.
struct DirectoryEntry {
  std::string name;
  FileType type = FileType::unknown;  ///< Of the entry itself: a symlink is not followed.
};

/// The entries of a directory but "." and "..", from `IoPool::list`, in the file system's order.
/// It holds a few kilobytes of them at a time.
class Directory {
 public:
  /// For the library's own use.
  Directory(std::shared_ptr<detail::IoCore> pool, std::string path);

  /// The next entry; empty at the end. Any task may await it, one call at a time. Throws as the
  /// operations of `IoPool` do.
  Task<std::optional<DirectoryEntry>> next();

  /// As it was given to `list`.
  const std::string& path() const noexcept;

 private:
  Task<std::optional<DirectoryEntry>> take_entry();
  Task<> refill();

  detail::Owned<detail::FileCore> core_;
  std::vector<char> records_;
  std::size_t position_ = 0;
  bool is_last_batch_ = false;
};

/// One path that a walk has reached. It starts with its root.
struct WalkEntry {
  std::string path;
  FileType type = FileType::unknown;
  std::exception_ptr error{};  ///< An `IoError`: `path` could not be examined or listed.
};

/// Some roots and all that lies under them, from `IoPool::walk`: depth first, each directory before
/// its contents. A symlink is followed only if it is a root, so no loop is possible.
class Walk {
 public:
  /// For the library's own use.
  Walk(std::shared_ptr<detail::IoCore> pool, std::vector<std::string> roots);

  /// The next entry; empty at the end. What cannot be read gives an entry with an `error`, and the
  /// walk goes on. Any task may await it, one call at a time. Throws `TimedOut`, `Cancelled` and
  /// `Rejected` as the operations of `IoPool` do.
  Task<std::optional<WalkEntry>> next();

 private:
  Task<std::optional<WalkEntry>> take_entry();

  std::shared_ptr<detail::IoCore> pool_;
  std::vector<std::string> roots_;
  std::size_t next_root_ = 0;
  std::vector<Directory> ancestors_;
};

}  // namespace bulkhead
