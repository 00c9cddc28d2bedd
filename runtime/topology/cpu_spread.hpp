#pragma once

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "bulkhead/machine.hpp"

namespace bulkhead::detail {

/// Deals out the CPUs of a mask to the threads that share it. Where the kernel does not balance
/// load, as in an isolated cpuset, nothing else would. Safe to use from any thread.
///
/// Invariant: of the claims with one pool and mask, no CPU has two more than another.
class CpuSpread {
 public:
  class Claim;

  explicit CpuSpread(const Machine& machine);

 private:
  struct Peers {
    std::list<Claim*> claims;
    std::map<int, int> on_cpu;  // Counts, for every CPU of the mask.
  };
  using Groups = std::map<std::pair<std::string, std::vector<int>>, Peers>;  // By pool and mask.

  int emptiest(const Peers& peers);
  Machine::Cpu described(int cpu) const;
  void count(Peers& peers, int cpu, int change) noexcept;

  std::map<int, Machine::Cpu> cpus_;  // By id.
  std::mutex mutex_;
  Groups groups_;
  std::map<int, int> all_on_cpu_;
};

/// One thread's CPU, which counts as taken while this lives.
class CpuSpread::Claim {
 public:
  /// Takes the CPU, and then the core, with the fewest threads of this pool and mask; of equals,
  /// the fastest, and then the one with the fewest threads of any kind. `mask` is not empty.
  /// `changed` is set whenever the claim is given another CPU, which a peer has left.
  Claim(CpuSpread& spread, const std::string& pool, const std::vector<int>& mask,
        std::atomic<bool>& changed);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  int cpu() const noexcept { return cpu_; }
  const std::vector<int>& mask() const noexcept { return group_->first.second; }

 private:
  CpuSpread& spread_;
  std::atomic<bool>& changed_;
  Groups::iterator group_;
  std::atomic<int> cpu_;
};

}  // namespace bulkhead::detail
