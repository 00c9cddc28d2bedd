#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "bulkhead/profile.hpp"
#include "runtime/probes/points.hpp"
#include "runtime/probes/strand.hpp"

namespace bulkhead::detail {

struct RecordingOptions {
  /// The name of the calling thread's region, empty for none. Nothing if its work is left out.
  std::optional<std::string_view> (*current_region)(const void* mark) noexcept;
  /// Unless it is null, only work that has this in its context counts.
  const void* mark = nullptr;
  WorkClock::Fake fake_clock = nullptr;
};

/// One profile while it is being taken. Any thread may use it.
class Recording : public std::enable_shared_from_this<Recording> {
 public:
  explicit Recording(const RecordingOptions& how) : options(how) {}

  /// Made at the first call for a thread. Null once the recording has ended, or without memory.
  Strand* strand_of(int thread, clockid_t cpu_clock) noexcept;
  /// Of a region. Past a limit, all new names share one. Throws bad_alloc.
  std::size_t number_of(std::string_view region);

  /// Throws bad_alloc if memory was short at any time, since the sums would be wrong.
  Profile finish();

  const RecordingOptions options;
  Points points;
  std::atomic<bool> has_lacked_memory{false};  ///< The strands' locks order it.

 private:
  std::mutex lock_;  // No strand's lock is taken under it.
  bool has_ended_ = false;
  std::map<int, Strand> strands_;
  std::map<std::string, std::size_t, std::less<>> regions_{{"", 0}};
};

}  // namespace bulkhead::detail
