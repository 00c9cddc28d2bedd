#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "bench/suite/suite.hpp"

namespace suite {

struct Load {
  std::uint16_t port = 0;
  std::size_t connections = 1;
  std::chrono::seconds length{1};
  bool sorts_replies = false;  ///< Those of bulkhead-backend. It costs wrk some time.
  bool is_tls = false;
};

/// What wrk saw.
struct Traffic {
  double seconds = 0;
  double replies = 0;
  double errors = 0;  ///< Of sockets.
  double bad_statuses = 0;
  double median_ns = 0, p99_ns = 0, slowest_ns = 0;
  // If the replies were sorted.
  double full = 0, degraded = 0, refused = 0, closing = 0;
};

/// Runs wrk, with one thread, against loopback.
Traffic apply(const Setup& setup, const Load& load);

}  // namespace suite
