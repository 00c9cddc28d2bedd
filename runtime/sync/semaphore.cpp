#include "bulkhead/semaphore.hpp"
#include "runtime/base/text.hpp"

#include <algorithm>
#include <string>

namespace bulkhead {

Semaphore::Semaphore(std::size_t units, Kind kind, std::string_view name) : Semaphore(units, kind) {
  if (!name.empty()) name_ = std::make_unique<const std::string>(name);
}

void Semaphore::throw_too_many(std::size_t units) const {
  throw UsageError("acquire(" + std::to_string(units) +
                   ") could never succeed: the semaphore has " + std::to_string(total_) +
                   " units in all");
}

std::size_t Semaphore::available() const noexcept {
  const std::int64_t taken = std::max<std::int64_t>(counted(total_) - free_.free(), 0);
  return total_ - static_cast<std::size_t>(taken);
}

bool Semaphore::take(Counter::Exact& exact, std::int64_t units) const noexcept {
  exact.stays_held = !waiters_.empty();
  if (exact.stays_held || units > exact.free) return false;
  exact.free -= units;
  return true;
}

void Semaphore::serve(Counter::Exact& exact, detail::Served& served) noexcept {
  while (const auto* first = static_cast<const Acquire*>(waiters_.front())) {
    if (first->units_ > exact.free) break;
    exact.free -= first->units_;
    served.add(*waiters_.pop());
    if (kind_ != Kind::semaphore) grants_.store(grants_.load(detail::relaxed) + 1, detail::relaxed);
  }
  exact.stays_held = !waiters_.empty();
}

bool Semaphore::try_take_exactly(std::int64_t units) noexcept {
  if (units != 0 && !free_.may_have_free()) return false;
  Counter::Exact exact(free_);
  return take(exact, units);
}

void Semaphore::give_back_exactly(std::int64_t units) noexcept {
  detail::Served served;
  Counter::Exact exact(free_);
  BULKHEAD_ASSERT(units <= counted(total_) - exact.free);
  if (is_all(units)) holder_.store(0, detail::relaxed);
  exact.free += units;
  serve(exact, served);
}

bool Semaphore::Acquire::enlist() {
  Counter::Exact exact(semaphore_.free_);
  if (semaphore_.take(exact, units_)) return false;
  // Readers do not clear the mark of the writer before them.
  if (exact.free != 0) semaphore_.holder_.store(0, detail::relaxed);
  semaphore_.waiters_.push(*this);
  exact.stays_held = true;
  return true;
}

std::string Semaphore::Acquire::source() const {
  const std::string kind(
      detail::spelling(semaphore_.kind_, {"semaphore", "mutex", "shared mutex"}));
  return semaphore_.name_ ? kind + ' ' + detail::in_quotes(*semaphore_.name_) : "a " + kind;
}

// A semaphore has no holder, since its permits are often passed from job to job.
void Semaphore::Acquire::add_details(detail::WaitInfo& info) const noexcept {
  if (semaphore_.kind_ == Kind::semaphore) return;
  info.holder = semaphore_.holder_.load(detail::relaxed);
  info.grants = semaphore_.grants_.load(detail::relaxed);
}

bool Semaphore::Acquire::withdraw() noexcept {
  detail::Served served;
  Counter::Exact exact(semaphore_.free_);
  const bool was_waiting = semaphore_.waiters_.remove(*this);
  semaphore_.serve(exact, served);  // Lighter waiters may have been held up behind this one.
  return was_waiting;
}

}  // namespace bulkhead
