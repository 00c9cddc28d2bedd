#include "runtime/probes/strand.hpp"

#include <pthread.h>

#include "bulkhead/detail/base/assert.hpp"
#include "runtime/base/thread_key.hpp"
#include "runtime/probes/recording.hpp"

namespace bulkhead::detail {

void note_point(AtPoint what, const void* point) noexcept {
  // A worker fires timers in the middle of a job, on which their work does not depend.
  if (this_thread.role != Role::service) own_strand->note(what, point);
}

void ProfilePause::stop_clock() noexcept { was_stopped_ = own_strand->stop(this); }

Strand::Strand(Recording& recording, clockid_t cpu_clock) noexcept
    : recording_(recording),
      clock_(cpu_clock, recording.options.fake_clock),
      counts_(recording.options.mark == nullptr) {}

void Strand::attach() noexcept {
  static const auto key = make_thread_key([](void* /*strand*/) { leave(); });
  // The child of a `fork` must not take the recording's locks, which other threads may have held.
  [[maybe_unused]] static const int in_child =
      pthread_atfork(nullptr, nullptr, [] { own_strand = nullptr; });
  if (key) pthread_setspecific(*key, this);
  leave();
  kept_ = recording_.shared_from_this();
  own_strand = this;
  this_thread.fast_queues = nullptr;
}

void Strand::leave() noexcept {
  if (own_strand != nullptr) own_strand->stop(nullptr);
  detach();
}

void Strand::detach() noexcept {
  if (own_strand == nullptr) return;
  const auto last_use = std::move(std::exchange(own_strand, nullptr)->kept_);
  this_thread.set_queues(this_thread.queues);
}

template <class Change>
void Strand::between_laps(Change change) noexcept {
  BULKHEAD_ASSERT(own_strand == this);
  {
    const Locked locked(lock_);
    if (!is_finished_) {
      try {
        end_lap();
        change();
      } catch (const std::bad_alloc&) {
        recording_.has_lacked_memory.store(true, relaxed);
      }
      if (is_running_) clock_.begin_lap();
      return;
    }
  }
  detach();
}

void Strand::end_lap() {
  if (!is_running_) return;
  const auto time = clock_.end_lap();
  if (!counts_) return;
  if (region_ >= totals_.work.size()) totals_.work.resize(region_ + 1);
  totals_.work[region_] += time;
  path_.add(region_, time);
  ++totals_.strands;
}

void Strand::set_region(std::string_view name) {
  if (region_name_ == name) return;
  region_ = recording_.number_of(name);
  region_name_ = name;
}

void Strand::read_region() {
  const std::optional<std::string_view> name =
      recording_.options.current_region(recording_.options.mark);
  counts_ = name.has_value();
  if (name) set_region(*name);
  // A nested turn may have put back the state of a time before the profile.
  this_thread.fast_queues = nullptr;
  this_thread.stack_floor = no_direct_calls;
}

void Strand::begin_from(Path path) {
  totals_.longest.merge(path_);
  path_ = std::move(path);
  is_running_ = true;
  read_region();
}

void Strand::note(AtPoint what, const void* point) noexcept {
  between_laps([&] {
    Points& points = recording_.points;
    switch (what) {
      case AtPoint::fork:
        return points.set(point, path_);
      case AtPoint::arrive:
        return is_running_ ? points.merge(point, path_) : void();
      case AtPoint::begin:
        return begin_from(points.take(point));
      case AtPoint::repeat:
        return begin_from(points.get(point));
      case AtPoint::wait_for:
        return is_running_ ? path_.merge(points.take(point)) : void();
      case AtPoint::follow:
        return is_running_ ? path_.merge(points.get(point)) : void();
      case AtPoint::forget:
        return static_cast<void>(points.take(point));
    }
  });
}

void Strand::change_region() noexcept {
  between_laps([this] { read_region(); });
}

void Strand::learn_region() noexcept try {
  const Locked locked(lock_);
  if (!is_finished_) read_region();
} catch (const std::bad_alloc&) {
  recording_.has_lacked_memory.store(true, relaxed);
}

void Strand::assume_region(std::string_view name) noexcept try {
  const Locked locked(lock_);
  if (!is_finished_ && !region_name_) set_region(name);
} catch (const std::bad_alloc&) {
  recording_.has_lacked_memory.store(true, relaxed);
}

bool Strand::stop(const void* point) noexcept {
  bool was_stopped = false;
  between_laps([&] {
    was_stopped = !std::exchange(is_running_, false);
    if (point != nullptr && !was_stopped) recording_.points.merge(point, path_);
    totals_.longest.merge(std::exchange(path_, {}));
  });
  return was_stopped;
}

void Strand::end_chunk(const void* start, const void* end, bool is_double) noexcept {
  between_laps([&] {
    Path next = recording_.points.get(start);
    if (is_double) path_.halve_since(next);
    recording_.points.merge(end, path_);
    begin_from(std::move(next));
  });
}

Strand::Totals Strand::finish() {
  const Locked locked(lock_);
  is_finished_ = true;
  end_lap();
  totals_.longest.merge(path_);
  return std::move(totals_);
}

}  // namespace bulkhead::detail
