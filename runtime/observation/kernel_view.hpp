#pragma once

// What the kernel says of this process's threads. Without /proc, it says nothing.

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace bulkhead::detail {

/// One thread, now.
struct KernelView {
  explicit KernelView(int thread);

  std::string name;
  bool is_asleep = false;  ///< A thread that waits for a CPU is not.
  bool has_ended = false;  ///< A main thread that exits stays listed.
  std::string function;    ///< That it sleeps in.
  std::chrono::nanoseconds system_time{};
};

/// Whether the thread sleeps on one of glibc's mutexes or read-write locks, which the standard
/// library's are, as against a condition variable, a future or any other call.
bool is_waiting_for_lock(int thread);

/// Since the thread started. Each may lag by a time slice.
struct SchedulerTimes {
  std::chrono::nanoseconds running;
  std::chrono::nanoseconds waiting;  ///< For a CPU.
};
std::optional<SchedulerTimes> scheduler_times(int thread);

/// The oldest first.
std::vector<int> thread_ids();

}  // namespace bulkhead::detail
