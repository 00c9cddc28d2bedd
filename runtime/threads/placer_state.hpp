#pragma once

#include <atomic>
#include <cfenv>
#include <condition_variable>
#include <csignal>
#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <system_error>
#include <vector>

#include "bulkhead/machine.hpp"
#include "runtime/threads/thread_registry.hpp"
#include "runtime/topology/cpu_spread.hpp"
#include "runtime/topology/pages.hpp"

namespace bulkhead::detail {

class Starter;

/// The inside of a `Placer`, which its threads share.
struct PlacerState {
  PlacerState(const Machine& machine, bool strict);

  /// If `error` is set: throws under `strict`, and otherwise notes it with what happens `instead`.
  void check(std::error_code error, const std::string& action, const char* instead);
  void check_binding(std::error_code error);
  void note(const std::string& refusal);

  /// The node to which memory for `node` is bound, or -1 to leave it to the kernel.
  int memory_node(int node) const;

  const Machine machine;
  const bool strict;
  const MemoryPolicy policy;  ///< The creator's.
  const bool binds_memory;
  // The creator's, so that user code meets the same ones whichever thread starts its thread.
  sigset_t signal_mask{};
  std::fenv_t floating_point{};

  std::atomic<int> witness{0};  ///< For `process_cpus`. 0: the thread that asks.

  std::mutex mutex;
  std::condition_variable all_started;
  std::size_t starting = 0;
  std::vector<std::string> refusals;

  ThreadRegistry registry;
  CpuSpread spread{machine};

  std::mutex starter_mutex;
  std::weak_ptr<Starter> starter;
};

}  // namespace bulkhead::detail
