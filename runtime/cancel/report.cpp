#include "runtime/cancel/report.hpp"
#include "runtime/cancel/error_chains.hpp"

namespace bulkhead::detail {

void report_in_context(const Reporter& reporter, const ErrorReport& report,
                       const ContextValues* context) noexcept {
  StopScope scope;
  scope.context = context;
  const InScope entered(&scope);
  reporter.report(report);
}

void report_with_chain(const Reporter& reporter, ErrorReport report, const ContextValues* context,
                       JobIdentity* job) noexcept {
  const auto chain =
      job != nullptr ? ErrorChains::find(*job, report.error) : std::vector<AwaitSite>();
  report.chain = chain;
  report_in_context(reporter, report, context);
}

void report_unobserved(const std::exception_ptr& error) noexcept {
  BULKHEAD_ASSERT(error && job_in(this_thread.scope) != nullptr);
  const StopScope& scope = *this_thread.scope;
  if (scope.is_own_stop(error)) return ErrorChains::forget(*scope.job, error);
  const Environment& pool = scope.job->environment();
  report_with_chain(pool.services().reporter,
                    {pool.name(), scope.job->name(), Status::failed, error}, scope.context,
                    scope.job);
}

}  // namespace bulkhead::detail
