#pragma once

#include <map>
#include <string>
#include <vector>

#include "bulkhead/plan.hpp"

namespace bulkhead::detail {

/// Finds the threads of other libraries that may run only on a worker's CPU, as one that a job has
/// started does.
class StrayThreads {
 public:
  struct Stray {
    int id;
    std::string name;
    int cpu;
    std::string pool;
  };

  /// Those that this look and the one before it have found, and that are not yet told of. One of
  /// the library's own may seem a stray for a moment, as it starts or ends.
  std::vector<Stray> look(const Plan& plan);
  void mark_told(const Stray& stray) { is_told_[stray.id] = true; }
  /// Whether the last look found one for the first time.
  bool has_suspect() const noexcept { return has_suspect_; }

 private:
  std::map<int, bool> is_told_;  // For each that the last look found.
  bool has_suspect_ = false;
};

}  // namespace bulkhead::detail
