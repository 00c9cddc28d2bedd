#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

// Under --against, a conductor starts two builds of a suite and lets one run at a time. A process
// has the turn from its start. It gives it up by sending a `TurnRequest` over a SOCK_SEQPACKET
// socket, and gets it back with a `TurnGrant`. One that never asks runs to its end in one turn.
//
// Different versions of the harness speak this to each other: if it changes, rename the variable.

namespace bulkhead::detail {

/// The environment variable that holds the number of the socket.
inline constexpr const char* turns_variable = "BULKHEAD_BENCH_TURNS";

struct TurnRequest {
  /// `meet` is granted only once the other process also waits to meet, or has ended.
  enum Kind : std::int32_t { go_on, meet } kind;
  std::int32_t cpu;  ///< With `meet`: where this process is.
};

struct TurnGrant {
  std::int32_t cpu;  ///< After `meet`: where both take their rounds.
};

/// The side of a process that is being conducted. If the conductor has gone, the process exits.
class TurnTaker {
 public:
  /// Nothing if this process has no conductor.
  static std::optional<TurnTaker> from_environment();

  /// Waits until the other process is ready for its rounds. Returns the CPU for both.
  int meet(int cpu);
  /// Lets the other process run if this turn has been long enough. Returns whether it was.
  bool offer();

 private:
  explicit TurnTaker(int socket) : socket_(socket) {}
  TurnGrant ask(TurnRequest request);

  int socket_;
  std::chrono::steady_clock::time_point turn_began_;
};

}  // namespace bulkhead::detail
