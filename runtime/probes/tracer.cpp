#include "runtime/probes/tracer.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

constexpr std::size_t most_events = std::size_t{1} << 22;
// For each buffer. Threads that come and go beyond this are shown by number.
constexpr std::size_t most_thread_names = 256;

std::string name_of_this_thread() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

}  // namespace

void Tracer::start(std::size_t events_per_thread) {
  if (events_per_thread == 0 || events_per_thread > most_events) {
    throw UsageError("a trace keeps from 1 to " + std::to_string(most_events) +
                     " events for each thread, not " + std::to_string(events_per_thread));
  }
  const std::lock_guard switching(switch_lock_);
  if (is_on()) throw UsageError("a trace is under way: call stop_trace first");
  started_ = TimePoint::clock::now();
  for (Buffer& buffer : buffers_) {
    const Locked locked(buffer.lock);
    buffer.limit = events_per_thread;
    buffer.written = 0;
    buffer.events.clear();
  }
  earlier_turns_.clear();
  number_.fetch_add(1, relaxed);
  switches_.turn_on(Switches::trace);
  // The child of a `fork` has none of these traces, and another thread may have held their locks.
  [[maybe_unused]] static const int in_child = pthread_atfork(nullptr, nullptr, [] {
    std::construct_at(&under_way_lock_);
    under_way_ = {};
    under_way_count_.store(0, relaxed);
  });
  const Locked locked(under_way_lock_);
  under_way_.push_back(*this);
  under_way_count_.fetch_add(1, relaxed);
}

Tracer::~Tracer() {
  if (is_on()) switch_off();
}

void Tracer::switch_off() noexcept {
  switches_.turn_off(Switches::trace);
  const Locked locked(under_way_lock_);
  under_way_.remove(*this);
  under_way_count_.fetch_sub(1, relaxed);
}

Trace Tracer::stop() {
  const std::lock_guard switching(switch_lock_);
  if (!is_on()) throw UsageError("no trace is under way: call start_trace first");
  switch_off();
  Trace trace;
  trace.earlier_turns = std::move(earlier_turns_);
  for (Buffer& buffer : buffers_) {
    const Locked locked(buffer.lock);
    buffer.limit = 0;
  }
  trace.start = started_;
  trace.end = TimePoint::clock::now();
  for (Buffer& buffer : buffers_) {
    const std::vector<TraceEvent> events = std::exchange(buffer.events, {});
    if (events.empty()) continue;
    const auto oldest =
        events.begin() + static_cast<std::ptrdiff_t>(buffer.written % events.size());
    trace.events.insert(trace.events.end(), oldest, events.end());
    trace.events.insert(trace.events.end(), events.begin(), oldest);
    trace.overwritten += buffer.written - events.size();
    trace.thread_names.merge(std::exchange(buffer.thread_names, {}));
  }
  return trace;
}

void Tracer::add_earlier_turn(int thread, std::string thread_name, std::string job,
                              std::string region) {
  const std::lock_guard switching(switch_lock_);
  EarlierTurn& turn = earlier_turns_[thread];
  turn.job = std::move(job);
  turn.thread_name = std::move(thread_name);
  turn.region = std::move(region);
}

void Tracer::end_earlier_turn() noexcept try {
  note(TraceEvent::end, {});  // For its regions.
  const std::lock_guard switching(switch_lock_);
  std::optional<TimePoint>& end = earlier_turns_[gettid()].end;
  if (!end) end = TimePoint::clock::now();
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it was never added, then
}

void Tracer::note_in_all(TraceEvent::Kind kind, std::string_view name) noexcept {
  if (under_way_count_.load(relaxed) == 0) return;
  const Locked locked(under_way_lock_);
  for (Tracer* one = under_way_.front(); one != nullptr; one = under_way_.after(*one)) {
    one->note(kind, name);
  }
}

void Tracer::record(TraceEvent::Kind kind, std::string_view name, const Runnable* subject,
                    std::chrono::nanoseconds length) noexcept {
  thread_local const int thread = gettid();
  TraceEvent event{TimePoint::clock::now(), length, subject, thread, kind, 0, {}};
  name = cut_to(name, event.name.size());
  event.name_size = static_cast<unsigned char>(name.copy(event.name.data(), name.size()));

  Buffer& buffer = buffers_[own_shard()];
  const Locked locked(buffer.lock);
  if (buffer.limit == 0) return;
  try {
    if (!buffer.thread_names.contains(thread) && buffer.thread_names.size() < most_thread_names) {
      buffer.thread_names.emplace(thread, name_of_this_thread());
    }
    buffer.events.reserve(buffer.limit);
  } catch (const std::bad_alloc&) {
    return;
  }
  if (buffer.written < buffer.limit) {
    buffer.events.push_back(event);
  } else {
    buffer.events[buffer.written % buffer.limit] = event;
  }
  ++buffer.written;
}

}  // namespace bulkhead::detail
