#pragma once

#include <functional>

#include "bulkhead/detail/base/compiler.hpp"

namespace bulkhead {

/// While it lives, the thread that made it may run on all of the process's CPUs, and so may the
/// threads and programs that it starts. Otherwise they inherit a worker's pin for life. They may
/// nest. On a thread that no runtime started, the process's CPUs are those of the main thread and
/// its own. Do not `co_await` under one: the task may go on elsewhere.
class [[nodiscard]] Unpinned {
 public:
  /// Throws only `std::bad_alloc`.
  Unpinned();
  Unpinned(const Unpinned&) = delete;
  Unpinned& operator=(const Unpinned&) = delete;
  ~Unpinned();

 private:
  std::function<void()> pin_again_;
};

}  // namespace bulkhead
