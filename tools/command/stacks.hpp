#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace bulkhead::detail::command {

struct Frame {
  std::uint64_t address = 0;
  std::string function;  ///< Each of these three may be empty.
  std::string module;
  std::string source;  ///< "file:line"
};

struct Stack {
  pid_t thread = 0;
  std::string name;
  std::vector<Frame> frames;  ///< The innermost first.
  std::string problem;        ///< Why there are none.
};

/// Of every thread of the process. Each is stopped only while its own stack is read. Throws a
/// `Failure` if the system does not allow it.
std::vector<Stack> native_stacks(pid_t process);

}  // namespace bulkhead::detail::command
