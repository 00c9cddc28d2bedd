#pragma once

// What tools/gdb/bulkhead.py reads, in a stopped process or a core, with or without the library's
// debug information.

#include <list>

#include "runtime/pools/shutdown.hpp"

namespace bulkhead::detail {

/// Lets a debugger find the pools' jobs for as long as it lives.
class DebugView {
 public:
  explicit DebugView(Pools pools);
  DebugView(const DebugView&) = delete;
  DebugView& operator=(const DebugView&) = delete;
  ~DebugView();

  struct Pool {
    const char* name;
    const void* shards;  ///< Of its `RunningJobs`.
    ListLink<Pool> link;
  };

 private:
  std::list<Pool> pools_;
};

}  // namespace bulkhead::detail
