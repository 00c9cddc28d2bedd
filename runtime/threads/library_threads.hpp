#pragma once

#include "bulkhead/detail/base/list.hpp"

namespace bulkhead::detail {

/// While it lives, the thread that made it is known as one of the library's, to every runtime.
class LibraryThread {
 public:
  LibraryThread() noexcept;
  LibraryThread(const LibraryThread&) = delete;
  LibraryThread& operator=(const LibraryThread&) = delete;
  ~LibraryThread();

  static bool has_id(int id) noexcept;

 private:
  struct All;
  static All& all() noexcept;

  const int id_;
  const int process_;
  ListLink<LibraryThread> link_{};
};

}  // namespace bulkhead::detail
