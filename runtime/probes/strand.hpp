#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/detail/probes/dependencies.hpp"
#include "runtime/probes/path.hpp"
#include "runtime/probes/work_clock.hpp"

namespace bulkhead::detail {

class Recording;

/// What a profile knows of one thread: the path of the serial code that it is running, and its
/// totals so far. The thread makes each change under `lock_`, with its clock stopped.
///
/// The recording owns it. While it is a thread's `own_strand`, it keeps that recording alive.
class Strand {
 public:
  struct Totals {
    Path longest;
    std::vector<std::chrono::nanoseconds> work;  ///< By region.
    std::uint64_t strands = 0;
  };

  /// Its clock runs from now.
  Strand(Recording& recording, clockid_t cpu_clock) noexcept;

  const Recording& recording() const noexcept { return recording_; }

  /// Makes this the calling thread's `own_strand`, in place of any other.
  void attach() noexcept;
  /// Stops the calling thread's, if it has one, and leaves the thread without.
  static void leave() noexcept;

  // For its own thread. Each detaches the strand instead, if the recording has ended.

  void note(AtPoint what, const void* point) noexcept;
  /// The current scope may be in another region than before.
  void change_region() noexcept;
  /// After `attach`: the lap so far belongs to the current region too.
  void learn_region() noexcept;
  /// Stops the clock until other work begins, and arrives at `point` unless that is null. True if
  /// it was stopped already.
  bool stop(const void* point) noexcept;
  /// Arrives at `end` and repeats from `start`. A chunk that `is_double` counts as two, side by
  /// side.
  void end_chunk(const void* start, const void* end, bool is_double) noexcept;

  /// For any thread: the region to count in, until its own thread says which.
  void assume_region(std::string_view name) noexcept;

  /// For any thread, at the end of the recording. Throws bad_alloc.
  Totals finish();

 private:
  static void detach() noexcept;
  template <class Change>
  void between_laps(Change change) noexcept;
  void end_lap();
  void begin_from(Path path);
  void read_region();
  void set_region(std::string_view name);

  Recording& recording_;
  std::shared_ptr<Recording> kept_;  // Its own thread's, and not under the lock.

  Lock lock_;
  WorkClock clock_;
  bool is_running_ = true;
  bool is_finished_ = false;
  bool counts_;  // False in work that the profile leaves out.
  std::size_t region_ = 0;
  std::optional<std::string> region_name_;
  Path path_;
  Totals totals_;
};

}  // namespace bulkhead::detail
