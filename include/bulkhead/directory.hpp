#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bulkhead/file.hpp"

namespace bulkhead {

struct DirectoryEntry {
  std::string name;
  FileType type = FileType::unknown;  ///< Of the entry itself: a symlink is not followed.
};

/// The entries of a directory but "." and "..", from `IoPool::list`, in the file system's order.
/// It holds a few kilobytes of them at a time.
class Directory {
 public:
  Directory(std::shared_ptr<detail::IoCore> pool, std::string path);

  /// Empty at the end. One call at a time.
  Task<std::optional<DirectoryEntry>> next();

  const std::string& path() const noexcept;

 private:
  Task<std::optional<DirectoryEntry>> take_entry();
  Task<> refill();

  detail::Owned<detail::FileCore> core_;
  std::vector<char> records_;
  std::size_t position_ = 0;
  bool is_last_batch_ = false;
};

struct WalkEntry {
  std::string path;
  FileType type = FileType::unknown;
  std::exception_ptr error{};  ///< An `IoError`: `path` could not be examined or listed.
};

/// Some roots and all that lies under them, from `IoPool::walk`: depth first, each directory before
/// its contents. A symlink is followed only if it is a root, so no loop is possible.
class Walk {
 public:
  Walk(std::shared_ptr<detail::IoCore> pool, std::vector<std::string> roots);

  /// Empty at the end. What cannot be read gives an entry with an `error`, and the walk goes on.
  Task<std::optional<WalkEntry>> next();

 private:
  Task<std::optional<WalkEntry>> take_entry();

  std::shared_ptr<detail::IoCore> pool_;
  std::vector<std::string> roots_;
  std::size_t next_root_ = 0;
  std::vector<Directory> ancestors_;
};

}  // namespace bulkhead
