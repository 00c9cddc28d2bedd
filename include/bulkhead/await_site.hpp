#pragma once

#include <compare>
#include <cstdint>
#include <string_view>

namespace bulkhead {

/// Where a `Task` is: at its latest `co_await`, or else at its start. The texts are the compiler's,
/// and last as long as the program.
///
/// A *chain of awaits* is a list of these: a task, the task that awaits it, and so on up to the
/// job's first. It has the innermost `longest_await_chain` at most, and none of the library's own.
struct AwaitSite {
  std::string_view file;
  std::uint32_t line = 0;
  std::string_view function;

  friend auto operator<=>(const AwaitSite&, const AwaitSite&) = default;
};

inline constexpr unsigned longest_await_chain = 32;

}  // namespace bulkhead
