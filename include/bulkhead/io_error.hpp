#pragma once

#include <cstddef>
#include <string>
#include <system_error>

#include "bulkhead/detail/base/compiler.hpp"

namespace bulkhead {

/// The system refused an operation. The message names the operation and the path or descriptor.
class IoError : public std::system_error {
 public:
  /// `error` is an `errno` value, and `action` heads the message.
  IoError(int error, const std::string& action, std::size_t bytes_done = 0)
      : std::system_error(error, std::generic_category(), action), bytes_done_(bytes_done) {}

  /// How far a read or write had come.
  std::size_t bytes_done() const noexcept { return bytes_done_; }

 private:
  std::size_t bytes_done_;
};

}  // namespace bulkhead
