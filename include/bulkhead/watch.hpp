#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "bulkhead/duration.hpp"

namespace bulkhead {

/// Something that the watchdog has seen.
struct Alert {
  enum class Kind : unsigned char {
    worker_blocked,    ///< A job has held a compute worker for `stall_after`, asleep in the kernel.
    worker_computing,  ///< The same, but computing.
    queue_warning,
    queue_alarm,
    rejections,
    stray_thread,  ///< A thread that is not the library's may run only on a worker's CPU.
  };

  Kind kind;
  std::string pool;
  std::string job;          ///< For a stall.
  std::uint64_t count = 0;  ///< Jobs queued; for `rejections`, those since the last such alert.
  std::string text;         ///< All of it as one line, safe for a log.
};

std::string_view to_string(Alert::Kind kind) noexcept;

/// The watchdog's settings. It follows real time, whatever `Config::clock` is.
struct Watch {
  Duration stall_after = std::chrono::seconds(1);
  double warning_level = 0.7;  ///< Shares of a pool's `capacity`.
  double alarm_level = 0.9;
  Duration repeat_after = std::chrono::seconds(10);  ///< Between alerts of one kind from one pool.
  /// Runs on the watchdog's thread. Left out: a stall goes to `Config::log` if the job is blocked
  /// or other work waits behind it, and the rest go nowhere.
  std::function<void(const Alert&)> on_alert{};
  bool log_start = false;                  ///< One line on the pools and their threads.
  Duration log_every = Duration::never();  ///< A line for each pool that has had work since.
};

}  // namespace bulkhead
