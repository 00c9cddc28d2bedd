#pragma once

#include <string>

namespace bulkhead::detail {

/// What the kernel says of one of this process's threads. Without /proc, it says nothing.
struct KernelView {
  explicit KernelView(int thread);

  bool is_asleep = false;  ///< A thread that waits for a CPU is not.
  std::string function;    ///< That it sleeps in.
};

}  // namespace bulkhead::detail
