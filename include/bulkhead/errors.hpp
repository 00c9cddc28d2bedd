#pragma once

#include <cstddef>
#include <exception>
#include <iosfwd>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace bulkhead {

/// How a job ended.
enum class [[nodiscard("a full pool may refuse a job")]] Status : unsigned char {
  ok,
  failed,
  rejected,
  timed_out,
  cancelled
};

/// The enumerator's name.
std::string_view to_string(Status status) noexcept;

/// Every enumeration of the library that has a `to_string` prints as that.
template <class Traits, class Enum>
  requires std::is_enum_v<Enum> && requires(Enum value) { to_string(value); }
[[gnu::always_inline]] inline std::basic_ostream<char, Traits>& operator<<(
    std::basic_ostream<char, Traits>& out, Enum value) {
  return out << to_string(value);
}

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

/// Work was stopped by a deadline.
class TimedOut : public Stopped {
 public:
  using Stopped::Stopped;
};

/// Work was stopped by a cancel, a shutdown, or the close of what it waited on.
class Cancelled : public Stopped {
 public:
  using Stopped::Stopped;
};

/// The `what()` of an error, or an empty string if there is none. From any thread.
std::string message_of(const std::exception_ptr& error);

namespace detail {

/// The status that an exception stands for.
Status status_of(const std::exception_ptr& error) noexcept;

}  // namespace detail
}  // namespace bulkhead
