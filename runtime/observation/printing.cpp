// Counters and reports as text.

#include "runtime/observation/printing.hpp"

#include <ostream>

#include "bulkhead/dump.hpp"
#include "bulkhead/metrics.hpp"
#include "bulkhead/shutdown.hpp"
#include "runtime/base/number_text.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {

std::string detail::context_label(const std::vector<Context::Entry>& entries) {
  std::string text;
  for (const auto& [key, value] : entries) {
    text +=
        (text.empty() ? " [" : ", ") + (key.empty() ? "" : printable(key) + '=') + in_quotes(value);
  }
  return text.empty() ? text : text + ']';
}

std::ostream& operator<<(std::ostream& out, const Stats& stats) {
  out << stats.submitted << " submitted";
  const std::pair<std::uint64_t, const char*> parts[] = {
      {stats.ok, "ok"},
      {stats.failed, "failed"},
      {stats.rejected, "rejected"},
      {stats.timed_out, "timed out"},
      {stats.cancelled, "cancelled"},
      {stats.queued, "queued"},
      {stats.delayed, "of them delayed"},
      {stats.parked, "parked"},
      {stats.active, "active"},
      {stats.overrunning, "overrunning"},
      {stats.threads, stats.threads == 1 ? "thread" : "threads"},
      {stats.local_steals, "local steals"},
      {stats.remote_steals, "remote steals"},
      {stats.sleeps, "sleeps"},
      {stats.bytes_read, "bytes read"},
      {stats.bytes_written, "bytes written"},
  };
  for (const auto& [count, what] : parts) {
    if (count != 0) out << ", " << count << ' ' << what;
  }
  return out;
}

std::ostream& operator<<(std::ostream& out, const PoolMetrics& pool) {
  out << "pool " << detail::in_quotes(pool.name) << ": " << pool.stats;
  for (const auto& [what, times] :
       {std::pair("wait", &pool.timing.wait), std::pair("run", &pool.timing.run),
        std::pair("resumption wait", &pool.resumption_wait)}) {
    if (times->count() == 0) continue;
    out << "; " << what << " p50 " << detail::rounded_time(times->quantile(0.5)) << ", p95 "
        << detail::rounded_time(times->quantile(0.95)) << ", p99 "
        << detail::rounded_time(times->quantile(0.99));
  }
  if (pool.full_for.count() != 0) out << "; full for " << detail::rounded_time(pool.full_for);
  return out;
}

namespace {

void print_await(std::ostream& out, const AwaitInfo& await) {
  if (await.holder == 0 && await.chain.empty()) return;  // The job's own line says all.
  out << "    ";
  if (await.count != 1) out << await.count << " tasks wait ";
  out << "for " << await.what;
  if (await.holder != 0) out << ", held by #" << await.holder;
  out << '\n';
  for (const AwaitSite& site : await.chain) {
    out << "      at " << detail::printable(site.file) << ':' << site.line << " in "
        << detail::printable(site.function) << '\n';
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Dump& dump) {
  using detail::printable;
  for (const ThreadInfo& thread : dump.threads) {
    out << "thread " << thread.id << ' ' << printable(thread.name) << ": "
        << to_string(thread.activity);
    if (!thread.blocked_in.empty()) out << " in " << printable(thread.blocked_in);
    if (thread.job != 0) out << ", running #" << thread.job;
    out << ", " << detail::rounded_time(thread.cpu_time) << " of CPU\n";
  }
  for (const JobInfo& job : dump.jobs) {
    out << '#' << job.id << ' ' << detail::job_label(job.name) << " in pool "
        << detail::in_quotes(job.pool) << detail::context_label(job.context) << ": "
        << to_string(job.stage) << ", " << detail::rounded_time(job.age) << " old";
    if (job.time_left) {
      out << ", " << detail::rounded_time(std::chrono::abs(*job.time_left))
          << (job.time_left->count() < 0 ? " overdue" : " left");
    }
    if (job.stop != Status::ok) out << ", " << job.stop;
    const char* separator = ", waiting for ";
    for (const std::string& wait : job.waits_on) out << std::exchange(separator, " and ") << wait;
    out << '\n';
    for (const AwaitInfo& await : job.awaits) print_await(out, await);
  }
  for (const std::vector<std::uint64_t>& cycle : dump.cycles) {
    if (cycle.empty()) continue;
    out << "CYCLE: ";
    for (const std::uint64_t id : cycle) out << '#' << id << " waits for ";
    out << '#' << cycle.front() << '\n';
  }
  return out;
}

std::ostream& operator<<(std::ostream& out, const RunningJob& job) {
  return out << detail::job_label(job.name) << " in pool " << detail::in_quotes(job.pool)
             << (job.overrunning ? " (overrunning)" : "");
}

std::ostream& operator<<(std::ostream& out, const ShutdownReport& report) {
  out << (report.drained ? "drained" : "cancelled after the grace") << ", "
      << report.unstarted.size() << " handed back, " << report.stuck.size() << " stuck";
  for (const RunningJob& job : report.stuck) out << "; " << job;
  return out;
}

std::string_view to_string(Activity activity) noexcept {
  return detail::spelling(activity, {"idle", "computing", "blocked", "joining"});
}

std::string_view to_string(JobStage stage) noexcept {
  return detail::spelling(stage, {"parked", "delayed", "queued", "running", "suspended"});
}

}  // namespace bulkhead
