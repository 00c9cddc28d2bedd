#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/harness/counter_page.hpp"
#include "runtime/base/owned_fd.hpp"

namespace bulkhead::detail {

enum EventIndex : std::size_t {
  core_cycles,
  instructions,
  branch_misses,
  cache_misses,
  event_kinds
};

/// A count for each EventIndex, or nothing where the machine has no such event.
using EventCounts = std::array<std::optional<double>, event_kinds>;

struct EventCode {
  std::uint32_t type;
  std::uint64_t config;
};

/// A group of perf events that counts the thread that made it. The first event leads the group:
/// without it, nothing is counted.
class PerfEvents {
 public:
  PerfEvents();
  explicit PerfEvents(const std::array<EventCode, event_kinds>& codes);

  bool available() const { return !opened_.empty(); }
  /// What is counted, or why nothing is.
  const std::string& status() const { return status_; }

  void start();
  /// Nothing if the kernel lent the counters to someone else meanwhile.
  EventCounts stop() const;

 private:
  struct Opened {
    OwnedFd fd;
    std::size_t index;
    CounterPage page{fd.get()};
  };
  struct Reading {
    std::uint64_t idle_ns;  ///< For which the group has been off the hardware.
    std::array<std::uint64_t, event_kinds> values;
  };

  std::optional<Reading> read() const;
  std::optional<Reading> read_by_rdpmc() const;
  std::optional<Reading> read_by_system_call() const;

  std::vector<Opened> opened_;
  std::optional<Reading> at_start_;
  std::string status_;
};

}  // namespace bulkhead::detail
