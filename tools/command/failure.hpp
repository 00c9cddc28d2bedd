#pragma once

#include <stdexcept>
#include <string>

namespace bulkhead::detail::command {

/// The program's exit codes. Scripts rely on the numbers.
enum class Exit : int {
  ok = 0,
  findings = 1,
  usage = 2,
  no_process = 3,
  refused = 4,
  system = 5,
};

class Failure : public std::runtime_error {
 public:
  Failure(Exit exit, const std::string& message) : std::runtime_error(message), code(exit) {}

  Exit code;
};

}  // namespace bulkhead::detail::command
