#pragma once

#include <cstddef>
#include <exception>
#include <iosfwd>
#include <stdexcept>
#include <string>
#include <string_view>

namespace bulkhead {

/// How a job ended.
enum class [[nodiscard("a full pool may refuse a job")]] Status : unsigned char {
  ok,
  failed,
  rejected,
  timed_out,
  cancelled
};

std::string_view to_string(Status status) noexcept;
std::ostream& operator<<(std::ostream& out, Status status);

/// A call that cannot be right as written. The message says what to write instead.
class UsageError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// The job never started: its pool was full, shed it, or was shutting down.
class Rejected : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Work was stopped, by a deadline or by a cancel.
class Stopped : public std::runtime_error {
 public:
  explicit Stopped(const std::string& message, std::size_t bytes_done = 0)
      : std::runtime_error(message), bytes_done_(bytes_done) {}

  /// How far an interrupted read or write had come.
  std::size_t bytes_done() const noexcept { return bytes_done_; }

 private:
  std::size_t bytes_done_;
};

class TimedOut : public Stopped {
 public:
  using Stopped::Stopped;
};

class Cancelled : public Stopped {
 public:
  using Stopped::Stopped;
};

/// The `what()` of an error, or an empty string if there is none.
std::string message_of(const std::exception_ptr& error);

}  // namespace bulkhead
