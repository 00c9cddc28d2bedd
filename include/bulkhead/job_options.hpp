#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "bulkhead/duration.hpp"
#include "bulkhead/errors.hpp"
#include "bulkhead/when_full.hpp"

namespace bulkhead {

/// Orders waiting jobs. Each level has a share of the turns, so the lowest is never starved.
enum class Priority : unsigned char { high, normal, low };

/// As the source spells it.
std::string_view to_string(Priority priority) noexcept;

/// How one job is run. The sooner of `timeout` and `deadline` holds.
struct JobOptions {
  std::string name{};
  Duration timeout = Duration::never();  ///< Counted from the call, time in the queue included.
  TimePoint deadline = TimePoint::max();
  std::optional<int> node{};  ///< The kernel's number. A preference, unless `strict_node`.
  bool strict_node = false;   ///< The job and its forks stay on the node.
  Priority priority = Priority::normal;
  std::optional<WhenFull> when_full{};  ///< Left out: the pool's.
  std::stop_token stop_token{};         ///< Cancels the job.
  Duration delay{};                     ///< The job waits this long, outside the queue.
  bool daemon = false;                  ///< Cancelled as soon as a shutdown begins.
};

}  // namespace bulkhead
