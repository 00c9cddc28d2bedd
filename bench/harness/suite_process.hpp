#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "bench/harness/turns.hpp"
#include "bulkhead/duration.hpp"
#include "runtime/base/owned_fd.hpp"

namespace bulkhead::detail {

/// The conductor's side of a suite's process; turns.hpp has the protocol. The process runs only
/// within these calls, and is killed if it outlives this. They throw `std::runtime_error`, naming
/// the program, if it cannot start, crashes, or keeps its turn for longer than `timeout`.
class SuiteProcess {
 public:
  /// What is kept of the process's output.
  enum class Keep { standard_output, json };

  /// Starts it, and waits for the end of its first turn.
  SuiteProcess(std::string program, std::vector<std::string> arguments, Keep keep,
               Duration timeout);

  /// What it waits for, or nothing once it has ended.
  const std::optional<TurnRequest>& request() const { return request_; }
  /// Waits for the end of this turn.
  void grant(TurnGrant grant);
  /// Once it has ended.
  std::string output() const;

 private:
  /// Owns a child until it has been waited for.
  struct Unreaped {
    pid_t pid = 0;

    Unreaped() = default;
    Unreaped(const Unreaped&) = delete;
    Unreaped& operator=(const Unreaped&) = delete;
    ~Unreaped();
  };

  void start(std::vector<std::string> arguments, Keep keep);
  void await_request();
  bool has_ended();

  std::string program_;
  Duration timeout_;
  OwnedFd socket_, output_;
  Unreaped child_;
  std::optional<TurnRequest> request_;
};

}  // namespace bulkhead::detail
