#include "runtime/probes/job_names.hpp"

#include <functional>

namespace bulkhead::detail {

std::uint8_t JobNames::find(std::string_view name, Slot*& slot) noexcept {
  for (std::size_t at = std::hash<std::string_view>()(name);; ++at) {
    slot = &slots_[at % slots_.size()];
    const std::uint8_t index = slot->load(acquire);  // Pairs with the store in `index_of`.
    if (index == 0) return 0;
    note_acquire(&names_[index]);
    if (names_[index] == name) return index;
  }
}

std::uint8_t JobNames::index_of(std::string_view name) {
  if (name.empty()) return unnamed;
  // Read first, so that a full table is known to have been searched whole.
  const std::uint8_t count = count_.load(acquire);
  // A thread mostly submits many jobs of one name, which then need no hash.
  static constinit thread_local std::uint8_t last = unnamed;
  if (last <= count) {
    note_acquire(&names_[last]);
    if (names_[last] == name) return last;
  }
  Slot* slot = nullptr;
  if (const std::uint8_t known = find(name, slot)) return last = known;
  if (count == max_job_names) return other;

  const Locked locked(lock_);
  if (const std::uint8_t known = find(name, slot)) return known;
  const auto index = static_cast<std::uint8_t>(count_.load(relaxed) + 1);
  if (index == other) return other;
  names_[index] = name;
  note_release(&names_[index]);
  slot->store(index, release);
  count_.store(index, release);  // Pairs with the first load above.
  return index;
}

}  // namespace bulkhead::detail
