// The names of the enumerations in settings and outcomes, as the source spells them.

#include "bulkhead/config.hpp"
#include "bulkhead/job_options.hpp"
#include "bulkhead/plan.hpp"
#include "bulkhead/state.hpp"
#include "bulkhead/watch.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {

using detail::spelling;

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

std::string_view to_string(Pin pin) noexcept {
  return spelling(pin, {"cpu", "cache", "node", "none"});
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

std::string_view to_string(Alert::Kind kind) noexcept {
  return spelling(kind, {"worker_blocked", "worker_computing", "queue_warning", "queue_alarm",
                         "rejections", "stray_thread"});
}

}  // namespace bulkhead
