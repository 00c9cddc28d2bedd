// How another thread joins a pool's forks for the length of a call.

#include "runtime/scheduler/scheduler.hpp"
#include "runtime/services/services.hpp"

namespace bulkhead::detail {

Worker& Scheduler::entrant_of(EntrantSlot& slot, Node& node) {
  slot.by_node.resize(nodes_.size());
  Worker*& entrant = slot.by_node[node.index];
  if (entrant == nullptr) [[unlikely]] {
    const std::lock_guard locked(resize_lock_);
    entrant = &add_worker(
        node, first_entrant_index_ + static_cast<std::size_t>(&slot - entrants_.data()));
    entrant->duty.store(Worker::Duty::hosting_entrants);
  }
  return *entrant;
}

Scheduler::Entrant::Entrant(Scheduler& scheduler, Node& node) {
  for (EntrantSlot& slot : scheduler.entrants_) {
    // Pairs with the destructor, so that this thread sees the deques as the last entrant left them.
    if (slot.is_taken.load(relaxed) || slot.is_taken.exchange(true, acquire)) continue;
    note_acquire(&slot.is_taken);
    try {
      scheduler.entrant_of(slot, node).admit_entrant();
    } catch (...) {
      slot.is_taken.store(false, release);
      throw;
    }
    scheduler.owner_->adopt_thread(Role::compute);
    taken_ = &slot.is_taken;
    return;
  }
}

Scheduler::Entrant::~Entrant() {
  if (taken_ == nullptr) return;
  std::exchange(Worker::own, outer_worker_)->dismiss_entrant();
  this_thread = outer_state_;
  note_release(taken_);
  taken_->store(false, release);  // The scheduler may be gone at once.
}

}  // namespace bulkhead::detail
