#include "runtime/threads/placer_state.hpp"

#include <algorithm>

#include "runtime/base/stopwatch_clock.hpp"
#include "runtime/threads/thread.hpp"
#include "runtime/topology/layout.hpp"
#include "runtime/topology/pages.hpp"

// LeakSanitizer does not look for pointers in mapped pages unless told to.
// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer's own names
extern "C" [[gnu::weak]] void __lsan_register_root_region(const void*, std::size_t);
extern "C" [[gnu::weak]] void __lsan_unregister_root_region(const void*, std::size_t);
// NOLINTEND(bugprone-reserved-identifier)

namespace bulkhead::detail {

PlacerState::PlacerState(const Machine& machine, bool strict)
    : machine(machine),
      strict(strict),
      policy(memory_policy()),
      binds_memory(machine.is_this_host && machine.nodes.size() > 1 &&
                   policy != MemoryPolicy::other) {
  pthread_sigmask(SIG_SETMASK, nullptr, &signal_mask);
  std::fegetenv(&floating_point);
  StopwatchClock::calibrate();
}

void PlacerState::check(std::error_code error, const std::string& action, const char* instead) {
  if (!error) return;
  if (strict) throw std::system_error(error, action + " was refused, and Config::strict is set");
  note(action + " was refused (" + error.message() + "); " + instead);
}

void PlacerState::check_binding(std::error_code error) {
  check(error, "memory binding", "pages go to the node that first touches them");
}

void PlacerState::note(const std::string& refusal) {
  const std::lock_guard lock(mutex);
  if (std::ranges::find(refusals, refusal) == refusals.end()) refusals.push_back(refusal);
}

int PlacerState::memory_node(int node) const {
  return binds_memory ? nearest_memory(machine, node) : -1;
}

Placer::Placer(const Machine& machine, bool strict)
    : state_(std::make_shared<PlacerState>(machine, strict)) {}

void Placer::note_refusal(const std::string& what) { state_->note(what); }

std::vector<std::string> Placer::refusals() const {
  wait_for_starts();
  const std::lock_guard lock(state_->mutex);
  return state_->refusals;
}

const ThreadRegistry& Placer::registry() const noexcept { return state_->registry; }

const Machine& Placer::first_machine() const noexcept { return state_->machine; }
const sigset_t& Placer::signal_mask() const noexcept { return state_->signal_mask; }

void Placer::wait_for_starts() const {
  std::unique_lock lock(state_->mutex);
  state_->all_started.wait(lock, [&] { return state_->starting == 0; });
}

void* Placer::allocate_pages(std::size_t bytes, int node) {
  void* pages = map_pages(bytes);
  try {
    const int home = state_->memory_node(node);
    if (home >= 0) state_->check_binding(prefer_node(pages, bytes, home));
  } catch (...) {
    unmap_pages(pages, bytes);
    throw;
  }
  if (__lsan_register_root_region != nullptr) __lsan_register_root_region(pages, bytes);
  return pages;
}

void Placer::free_pages(void* pages, std::size_t bytes) noexcept {
  if (__lsan_unregister_root_region != nullptr) __lsan_unregister_root_region(pages, bytes);
  unmap_pages(pages, bytes);
}

}  // namespace bulkhead::detail
