#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "bulkhead/profile.hpp"
#include "runtime/probes/switches.hpp"
#include "runtime/probes/work_clock.hpp"

namespace bulkhead::detail {

class Recording;
struct RecordingOptions;

/// Starts and ends a runtime's profiles, and brings its threads into the one that is under way.
class Profiler {
 public:
  explicit Profiler(Switches& switches) noexcept : switches_(switches) {}
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// Throws `UsageError` if one is under way anywhere in the process.
  void start(RecordingOptions options);
  /// Throws `UsageError` if none is.
  Profile stop();
  /// For the runtime's end: lets go of the threads of a profile that nobody stopped.
  void abandon() noexcept;

  bool is_on() const noexcept { return switches_.is_on(Switches::profile); }

  /// Counts the time of another thread from now. It is in a turn, and follows when it can.
  void add_thread(int thread, clockid_t cpu_clock, std::string_view region) noexcept;

  enum class ReadsScope : bool { no, yes };
  /// If a profile is under way, gives the caller its `own_strand`: a user's thread, or one that is
  /// in a job.
  void follow_caller(ReadsScope reads_scope = ReadsScope::yes) noexcept {
    if (is_on()) [[unlikely]] {
      follow_if_at_work(reads_scope);
    }
  }
  /// The same for any thread. False if it had one already, or gets none.
  bool follow() noexcept;

  WorkClock::Fake fake_clock = nullptr;  ///< For tests, to set before `start`.

 private:
  std::optional<Profile> stop_if_on();
  void follow_if_at_work(ReadsScope reads_scope) noexcept;
  std::shared_ptr<Recording> recording() const noexcept;

  Switches& switches_;
  mutable std::mutex lock_;
  std::shared_ptr<Recording> recording_;
  std::atomic<const Recording*> address_{nullptr};  // Of that, only to compare with.
};

}  // namespace bulkhead::detail
