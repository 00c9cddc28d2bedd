#pragma once

#include <array>

#include "bulkhead/detail/base/assert.hpp"
#include "io/file_core.hpp"

namespace bulkhead::detail {

/// A pool's open files by number, so that an operation on `File::fd()` counts as a use of its file.
class FileTable {
 public:
  void add(FileCore& file) noexcept {
    BULKHEAD_ASSERT(file.fd >= 0 && !file.is_in_table);
    Bucket& bucket = bucket_of(file.fd);
    const Locked locked(bucket.lock);
    bucket.files.push_front(file);
    bucket.is_empty.store(false, relaxed);
    file.is_in_table = true;
  }

  /// Call it before the descriptor is closed, and while the file still has a count.
  void remove(FileCore& file) noexcept {
    BULKHEAD_ASSERT(file.is_in_table);
    Bucket& bucket = bucket_of(file.fd);
    const Locked locked(bucket.lock);
    bucket.files.remove(file);
    bucket.is_empty.store(bucket.files.empty(), relaxed);
  }

  /// Null if `fd` is not one of them.
  Ref<FileCore> find(int fd) noexcept {
    Bucket& bucket = bucket_of(fd);
    // Whoever knows a file's number has already seen its `add`.
    if (bucket.is_empty.load(relaxed)) return {};
    const Locked locked(bucket.lock);
    FileCore* file = bucket.files.front();
    while (file != nullptr && file->fd != fd) file = bucket.files.after(*file);
    return Ref<FileCore>::share(file);
  }

 private:
  struct Bucket {
    Lock lock;
    std::atomic<bool> is_empty{true};  // Spares other descriptors the lock.
    List<FileCore, &FileCore::in_table> files;
  };

  Bucket& bucket_of(int fd) noexcept {
    return buckets_[static_cast<unsigned>(fd) % buckets_.size()];
  }

  std::array<Bucket, 1024> buckets_{};
};

}  // namespace bulkhead::detail
