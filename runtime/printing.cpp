// States, counters and reports as text.

#include <array>
#include <ostream>

#include "bulkhead/shutdown.hpp"
#include "bulkhead/stats.hpp"
#include "runtime/text.hpp"

namespace bulkhead {

std::string_view to_string(Status status) noexcept {
  constexpr std::array names{"ok", "failed", "rejected", "timed_out", "cancelled"};
  return names[static_cast<std::size_t>(status)];
}

std::string_view to_string(State state) noexcept {
  constexpr std::array names{"running", "draining", "cancelling", "stopped"};
  return names[static_cast<std::size_t>(state)];
}

std::ostream& operator<<(std::ostream& out, Status status) { return out << to_string(status); }
std::ostream& operator<<(std::ostream& out, State state) { return out << to_string(state); }

std::ostream& operator<<(std::ostream& out, const Stats& stats) {
  out << stats.submitted << " submitted";
  const std::pair<std::uint64_t, const char*> parts[] = {
      {stats.ok, "ok"},
      {stats.failed, "failed"},
      {stats.rejected, "rejected"},
      {stats.timed_out, "timed out"},
      {stats.cancelled, "cancelled"},
      {stats.queued, "queued"},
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

std::ostream& operator<<(std::ostream& out, const RunningJob& job) {
  out << (job.name.empty() ? "an unnamed job" : "job " + detail::in_quotes(job.name));
  return out << " in pool " << detail::in_quotes(job.pool)
             << (job.overrunning ? " (overrunning)" : "");
}

std::ostream& operator<<(std::ostream& out, const ShutdownReport& report) {
  out << (report.drained ? "drained" : "cancelled after the grace") << ", "
      << report.unstarted.size() << " handed back, " << report.stuck.size() << " stuck";
  for (const RunningJob& job : report.stuck) out << "; " << job;
  return out;
}

}  // namespace bulkhead
