#include "runtime/probes/profiler.hpp"

#include <pthread.h>
#include <unistd.h>

#include "bulkhead/errors.hpp"
#include "runtime/probes/recording.hpp"

namespace bulkhead::detail {

Profiler::~Profiler() {
  try {
    if (recording_) static_cast<void>(recording_->finish());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): nobody wants the sums
  }
}

void Profiler::start(RecordingOptions options) {
  options.fake_clock = fake_clock;
  const std::lock_guard locked(lock_);
  if (recording_) throw UsageError("a profile is under way, and a runtime takes one at a time");
  recording_ = std::make_shared<Recording>(options);
  address_.store(recording_.get(), relaxed);
  switches_.turn_on(Switches::profile);
}

Profile Profiler::stop() {
  std::shared_ptr<Recording> ended;
  {
    const std::lock_guard locked(lock_);
    if (!recording_) throw UsageError("no profile is under way: call start_profile first");
    switches_.turn_off(Switches::profile);
    address_.store(nullptr, relaxed);
    ended = std::move(recording_);
  }
  if (own_strand != nullptr && &own_strand->recording() == ended.get()) Strand::leave();
  return ended->finish();
}

std::shared_ptr<Recording> Profiler::recording() const noexcept {
  const std::lock_guard locked(lock_);
  return recording_;
}

void Profiler::add_thread(int thread, clockid_t cpu_clock, std::string_view region) noexcept {
  const auto current = recording();
  if (Strand* strand = current ? current->strand_of(thread, cpu_clock) : nullptr) {
    strand->assume_region(region);
  }
}

bool Profiler::follow() noexcept {
  if (own_strand != nullptr && &own_strand->recording() == address_.load(relaxed)) return false;
  clockid_t cpu_clock{};
  pthread_getcpuclockid(pthread_self(), &cpu_clock);
  const auto current = recording();
  Strand* strand = current ? current->strand_of(gettid(), cpu_clock) : nullptr;
  if (strand != nullptr) strand->attach();
  return strand != nullptr;
}

void Profiler::follow_if_at_work(ReadsScope reads_scope) noexcept {
  const bool is_in_pool = this_thread.role == Role::compute || this_thread.role == Role::blocking;
  const bool is_at_work =
      is_in_pool ? this_thread.scope != nullptr : this_thread.role == Role::outside;
  if (is_at_work && follow() && reads_scope == ReadsScope::yes) own_strand->learn_region();
}

}  // namespace bulkhead::detail
