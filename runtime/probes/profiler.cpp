#include "runtime/probes/profiler.hpp"

#include <pthread.h>
#include <unistd.h>

#include "bulkhead/errors.hpp"
#include "runtime/probes/recording.hpp"

namespace bulkhead::detail {
namespace {

/// The process, while any of its runtimes has a profile under way. A thread may work for several
/// runtimes, and can count in only one profile. The child of a `fork` finds another's number here.
constinit std::atomic<pid_t> profiled_process{0};

}  // namespace

void Profiler::start(RecordingOptions options) {
  options.fake_clock = fake_clock;
  auto made = std::make_shared<Recording>(options);
  const std::lock_guard locked(lock_);
  if (const pid_t self = getpid(); profiled_process.exchange(self) == self) {
    throw UsageError("a profile is under way, and a process takes one at a time");
  }
  recording_ = std::move(made);
  address_.store(recording_.get(), relaxed);
  switches_.turn_on(Switches::profile);
}

std::optional<Profile> Profiler::stop_if_on() {
  std::shared_ptr<Recording> ended;
  {
    const std::lock_guard locked(lock_);
    if (!recording_) return std::nullopt;
    switches_.turn_off(Switches::profile);
    address_.store(nullptr, relaxed);
    ended = std::move(recording_);
    profiled_process.store(0);
  }
  if (own_strand != nullptr && &own_strand->recording() == ended.get()) Strand::leave();
  return ended->finish();
}

Profile Profiler::stop() {
  std::optional<Profile> profile = stop_if_on();
  if (!profile) throw UsageError("no profile is under way: call start_profile first");
  return std::move(*profile);
}

void Profiler::abandon() noexcept {
  try {
    static_cast<void>(stop_if_on());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): nobody wants the sums
  }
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
