#pragma once

#include <exception>
#include <string_view>

#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "runtime/services/environment.hpp"

namespace bulkhead::detail {

/// Calls `on_error` outside any job, with `context` in force.
void report_in_context(const Reporter& reporter, const ErrorReport& report,
                       const ContextValues* context) noexcept;

/// The same for an error of `job`, which may be null, with the chain of awaits that it left.
void report_with_chain(const Reporter& reporter, ErrorReport report, const ContextValues* context,
                       JobIdentity* job) noexcept;

/// Calls a user's hook, and reports what it throws under the names of `pool` and `job`.
template <class Hook>
void call_hook(const Reporter& reporter, std::string_view pool, std::string_view job,
               Hook&& hook) noexcept {
  try {
    hook();
  } catch (...) {
    report_in_context(reporter, {pool, job, Status::failed, std::current_exception()}, nullptr);
  }
}

}  // namespace bulkhead::detail
