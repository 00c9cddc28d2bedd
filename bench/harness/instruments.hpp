#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "bench/harness/perf_events.hpp"

namespace bulkhead::detail {

/// What passed between `start` and `stop`, the cost of reading the instruments included.
struct Interval {
  double ticks = 0;
  double cpu_ns = 0;
  EventCounts events{};
};

/// Where the calling thread is, and how often it has been pushed off a CPU.
struct Whereabouts {
  int cpu = 0;
  long preemptions = 0;
};

struct ThreadUsage {
  double own_cpu_ns = 0, others_cpu_ns = 0;
  std::size_t threads = 0;
};

/// All that sampling asks of the machine, so that tests can supply an imaginary one.
class Instruments {
 public:
  virtual ~Instruments() = default;

  virtual void start() = 0;
  /// `Call` reads the timer itself, right beside the body, and passes on what it saw.
  virtual Interval stop(std::int64_t ticks) = 0;
  virtual double now_ns() = 0;
  virtual double ticks_per_ns() = 0;
  /// Measured anew by each call, because the core's clock speed keeps changing.
  virtual double ticks_per_cycle() = 0;
  virtual std::string perf_status() = 0;
  virtual Whereabouts whereabouts() = 0;
  virtual ThreadUsage thread_usage() = 0;
  /// Holds the calling thread on `cpu` until destruction. Returns the reason if that is refused.
  virtual std::optional<std::string> pin(int cpu) = 0;
  /// Waits until any build that this one is compared with is ready for its rounds too. Returns the
  /// CPU on which to take them.
  virtual int begin_rounds() = 0;
  /// May let that build take some rounds. Returns whether it did.
  virtual bool offer_turn() = 0;
};

/// For use on the calling thread alone.
std::unique_ptr<Instruments> real_instruments();

double timer_ticks_per_ns();

}  // namespace bulkhead::detail
