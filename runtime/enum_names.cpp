// The names of the public enumerations, as the source spells them.

#include <initializer_list>

#include "bulkhead/config.hpp"
#include "bulkhead/dump.hpp"
#include "bulkhead/file.hpp"
#include "bulkhead/job_options.hpp"
#include "bulkhead/plan.hpp"
#include "bulkhead/shutdown.hpp"
#include "bulkhead/watch.hpp"

namespace bulkhead {
namespace {

std::string_view spelling(auto value, std::initializer_list<std::string_view> names) noexcept {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? std::data(names)[index] : "invalid";
}

}  // namespace

std::string_view to_string(Status status) noexcept {
  return spelling(status, {"ok", "failed", "rejected", "timed_out", "cancelled"});
}

std::string_view to_string(State state) noexcept {
  return spelling(state, {"running", "draining", "cancelling", "stopped"});
}

std::string_view to_string(PoolKind kind) noexcept {
  return spelling(kind, {"cpu", "io", "blocking"});
}

std::string_view to_string(IoBackend backend) noexcept {
  return spelling(backend, {"automatic", "io_uring", "fallback"});
}

std::string_view to_string(Growth growth) noexcept {
  return spelling(growth, {"before_queueing", "when_queue_is_full"});
}

std::string_view to_string(WhenFull::Policy policy) noexcept {
  return spelling(policy, {"wait", "reject", "caller_runs", "drop_oldest", "hand_over"});
}

std::string_view to_string(Priority priority) noexcept {
  return spelling(priority, {"high", "normal", "low"});
}

std::string_view to_string(FileType type) noexcept {
  return spelling(type, {"unknown", "regular", "directory", "symlink", "fifo", "socket",
                         "character_device", "block_device"});
}

std::string_view to_string(Activity activity) noexcept {
  return spelling(activity, {"idle", "computing", "blocked", "joining"});
}

std::string_view to_string(JobStage stage) noexcept {
  return spelling(stage, {"parked", "delayed", "queued", "running", "suspended"});
}

std::string_view to_string(Alert::Kind kind) noexcept {
  return spelling(
      kind, {"worker_blocked", "worker_computing", "queue_warning", "queue_alarm", "rejections"});
}

}  // namespace bulkhead
