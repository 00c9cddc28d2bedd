#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "runtime/threads/thread.hpp"

namespace bulkhead::detail {

/// A thread inherits its creator's nice value, and cannot lower that without privilege. Threads
/// that run below the process's priority therefore share a `Starter`, which stays at it and
/// creates threads for them. It ends with the last of them.
class Starter {
 public:
  Starter(Placer& placer, const ThreadPlan& where);
  ~Starter();

  /// Calls `create` on the starter's thread and waits for it. In a forked child, on the caller's.
  int call(const std::function<int()>& create);

 private:
  void serve();

  const int process_;
  std::mutex one_caller_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<int()>* request_ = nullptr;
  int result_ = 0;
  bool stopping_ = false;
  Thread thread_;  // Last, so that it is joined before the rest goes.
};

}  // namespace bulkhead::detail
