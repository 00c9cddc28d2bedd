#pragma once

/// States a precondition or an invariant of the library's own code. It is checked only where
/// `BULKHEAD_ASSERTIONS` is defined, and is otherwise compiled but never evaluated. A user's
/// mistake is a `UsageError` instead.
#ifdef BULKHEAD_ASSERTIONS
#define BULKHEAD_ASSERT(condition) \
  ((condition) ? void() : ::bulkhead::detail::fail_assertion(#condition, __FILE__, __LINE__))
#else
#define BULKHEAD_ASSERT(condition) static_cast<void>(true || (condition))
#endif

namespace bulkhead::detail {

/// Prints the condition to standard error, and aborts.
[[noreturn]] void fail_assertion(const char* condition, const char* file, int line) noexcept;

}  // namespace bulkhead::detail
