#include "bulkhead/detail/parallel/ordered_window.hpp"

#include <utility>

namespace bulkhead::detail {

/// Holds the lock, and at its end calls an idle lane if the invariant asks for one.
class OrderedWindow::Change {
 public:
  explicit Change(OrderedWindow& window) noexcept : window_(window) { window_.lock_.lock(); }
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

  ~Change() {
    Lane* lane = nullptr;
    if (window_.called_ == nullptr && (window_.has_ended_ || window_.can_take())) {
      lane = window_.called_ = window_.idle_.pop_front();
    }
    window_.lock_.unlock();
    if (lane != nullptr) lane->call.raise();
  }

 private:
  OrderedWindow& window_;
};

OrderedWindow::OrderedWindow(std::size_t size) : lanes_(size), deliveries_(size), failed_(size) {}

OrderedWindow::Next OrderedWindow::begin_take(Lane& lane) noexcept {
  const Change change(*this);
  if (called_ == &lane) called_ = nullptr;
  if (has_ended_) return Next::end;
  if (!can_take()) {
    idle_.push_back(lane);
    return Next::wait;
  }
  is_taking_ = true;
  return Next::take;
}

void OrderedWindow::end_take(bool has_item) noexcept {
  const Change change(*this);
  BULKHEAD_ASSERT(is_taking_);
  is_taking_ = false;
  has_ended_ |= !has_item;
  if (!has_item) return;
  newest_ = after(newest_);
  ++held_;
}

/// Clearing the delivery makes the caller the only consumer. Nobody consumes past a failure.
bool OrderedWindow::take_oldest() noexcept {
  if (deliveries_[oldest_] == Delivery::none) return false;
  if (std::exchange(deliveries_[oldest_], Delivery::none) == Delivery::value) return true;
  failed_[oldest_]->call.raise();
  return false;
}

bool OrderedWindow::deliver(std::size_t slot) noexcept {
  const Locked locked(lock_);
  if (slot == oldest_) return true;
  deliveries_[slot] = Delivery::value;
  return false;
}

bool OrderedWindow::release_oldest() noexcept {
  const Change change(*this);
  BULKHEAD_ASSERT(held_ != 0);
  --held_;
  oldest_ = after(oldest_);
  return take_oldest();
}

void OrderedWindow::deliver_failure(std::size_t slot, Lane& lane) noexcept {
  const Change change(*this);
  has_ended_ = true;
  failed_[slot] = &lane;
  deliveries_[slot] = Delivery::failure;
  if (slot == oldest_) take_oldest();
}

}  // namespace bulkhead::detail
