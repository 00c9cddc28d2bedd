#include "runtime/services/reporter.hpp"

#include <cstdio>
#include <string>

#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

std::string chain_label(std::span<const AwaitSite> chain) {
  std::string text;
  for (const AwaitSite& site : chain) {
    text += text.empty() ? " (at " : ", awaited at ";
    text += printable(site.file) + ':' + std::to_string(site.line);
  }
  return text.empty() ? text : text + ')';
}

}  // namespace

void Reporter::log(std::string_view line) const noexcept {
  try {
    if (log_ && has_callbacks_.load()) return log_(line);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the line must not be lost with the sink
  }
  std::fprintf(stderr, "bulkhead: %.*s\n", static_cast<int>(line.size()), line.data());
}

void Reporter::report(const ErrorReport& report) const noexcept {
  try {
    if (on_error_ && has_callbacks_.load()) return on_error_(report);
  } catch (...) {
    log("on_error threw while handling the error below");
  }
  try {
    log("pool " + in_quotes(report.pool) + ", " + job_label(report.job) + ' ' +
        std::string(to_string(report.status)) + ": " + printable(message_of(report.error)) +
        chain_label(report.chain));
  } catch (const std::bad_alloc&) {
    log("a job failed, and there is no memory to say which");
  }
}

}  // namespace bulkhead::detail
