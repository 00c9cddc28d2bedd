#pragma once

#include <bulkhead/bulkhead.hpp>
#include <cstdint>
#include <utility>

#include "bench/manycore/fibres.hpp"
#include "bench/manycore/measurement.hpp"
#include "bench/manycore/simulator.hpp"

// What the scenarios share: the runtime, and ways to load and to measure it.

namespace manycore {

/// A value that shares no cache line, so that a scenario adds no false sharing of its own.
template <class T>
struct alignas(64) Apart {
  T value;
};

/// A `T` that lives for good at the start of a line. Where malloc happened to put a contended lock
/// and its data, on one line or across two, would otherwise decide the figure.
template <class T, class... Arguments>
T& make_apart(Arguments... arguments) {
  return (new Apart<T>{T(arguments...)})->value;
}

/// The runtime under test. It has a line to itself, which nobody writes once the load is on.
struct alignas(64) Subject {
  bulkhead::Runtime* runtime = nullptr;
  bulkhead::CpuPool* cpu = nullptr;
  int workers = 0;
  int nodes = 0;
};

/// Set by `start_runtime`.
inline constinit Subject subject;

/// The private work in one operation. With nothing else to do, a worker ends a million a second.
inline constexpr std::uint64_t work_nanoseconds = 1000;

/// Does and counts the work of one operation.
inline void operate() noexcept {
  compute(work_nanoseconds);
  count_operation();
}

/// Posts to the compute pool. A refusal would thin the load unnoticed, so it ends the run.
template <class... Arguments>
void post_job(Arguments&&... arguments) {
  const bulkhead::Status status = subject.cpu->post(std::forward<Arguments>(arguments)...);
  if (status != bulkhead::Status::ok) give_up("the pool refused a job");
}

/// Posts a job, to each node in turn. For the main thread only.
void start(bulkhead::Task<> job);

/// Starts `count` jobs for each worker, each made by `make`.
template <class Make>
void start_for_each_worker(int count, Make make) {
  for (int left = count * subject.workers; left > 0; --left) start(make());
}

/// Lets the load settle, and then measures its rate.
Figure steady_rate();

}  // namespace manycore
