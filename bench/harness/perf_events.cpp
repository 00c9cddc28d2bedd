#include "bench/harness/perf_events.hpp"

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace bulkhead::detail {
namespace {

int open_event(EventCode code, bool user_only, int leader) {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = code.type;
  attributes.config = code.config;
  attributes.exclude_kernel = user_only;
  attributes.exclude_hv = user_only;
  attributes.exclude_guest = user_only;  // Apple's PMU refuses an event without it.
  attributes.read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  return static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, 0, -1, leader, PERF_FLAG_FD_CLOEXEC));
}

std::string explain(int error) {
  const std::string cause = " (" + std::generic_category().message(error) + ")";
  if (error == ENOENT || error == EOPNOTSUPP || error == ENODEV) {
    return "unavailable: this machine offers no hardware counters" + cause;
  }
  if (error == EACCES || error == EPERM) {
    return "refused by kernel.perf_event_paranoid or a seccomp filter" + cause;
  }
  return "unavailable: perf_event_open failed" + cause;
}

}  // namespace

PerfEvents::PerfEvents()
    : PerfEvents({{{PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
                   {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
                   {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
                   {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES}}}) {}

PerfEvents::PerfEvents(const std::array<EventCode, event_kinds>& codes) {
  opened_.reserve(codes.size());
  int leader = open_event(codes[0], false, -1);
  const bool user_only = leader < 0;
  if (user_only) leader = open_event(codes[0], true, -1);
  if (leader < 0) {
    status_ = explain(errno);
    return;
  }
  status_ = user_only ? "counting user space only" : "counting user space and kernel";
  opened_.push_back({OwnedFd(leader), 0});
  for (std::size_t index = 1; index < codes.size(); ++index) {
    const int fd = open_event(codes[index], user_only, leader);
    if (fd >= 0) opened_.push_back({OwnedFd(fd), index});
  }
  if (read_by_rdpmc()) status_ += ", through rdpmc";
}

// A system call costs hundreds of cycles, and far more when cold than calibration can allow for.
std::optional<PerfEvents::Reading> PerfEvents::read() const {
  if (!available()) return std::nullopt;
  const std::optional<Reading> direct = read_by_rdpmc();
  return direct ? direct : read_by_system_call();
}

std::optional<PerfEvents::Reading> PerfEvents::read_by_rdpmc() const {
  Reading reading{};
  for (std::size_t i = 0; i < opened_.size(); ++i) {
    const std::optional<CounterValue> value = opened_[i].page.read();
    if (!value) return std::nullopt;
    reading.values[i] = value->count;
    if (i == 0) reading.idle_ns = value->idle_ns;
  }
  return reading;
}

std::optional<PerfEvents::Reading> PerfEvents::read_by_system_call() const {
  // The kernel's layout for a group with both times.
  struct {
    std::uint64_t events, time_enabled, time_running;
    std::array<std::uint64_t, event_kinds> values;
  } group{};
  if (::read(opened_[0].fd.get(), &group, sizeof group) <= 0) return std::nullopt;
  return Reading{group.time_enabled - group.time_running, group.values};
}

void PerfEvents::start() { at_start_ = read(); }

EventCounts PerfEvents::stop() const {
  const std::optional<Reading> now = read();
  EventCounts counts;
  if (!now || !at_start_ || now->idle_ns != at_start_->idle_ns) return counts;
  for (std::size_t i = 0; i < opened_.size(); ++i) {
    counts[opened_[i].index] = static_cast<double>(now->values[i] - at_start_->values[i]);
  }
  return counts;
}

}  // namespace bulkhead::detail
