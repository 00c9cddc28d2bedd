#include "runtime/services/callback_threads.hpp"

#include <limits>
#include <utility>

namespace bulkhead::detail {

void CallbackQueue::post(Runnable& callback) noexcept {
  if (!threads_.post(*this, callback)) callback.run(callback);
}

CallbackThreads::CallbackThreads(Placer& placer, const ThreadPlan& where,
                                 std::function<void()> on_start)
    : threads_(placer, {.pool = "bh-callback", .where = where, .nice = {}},
               {.min = 1, .max = std::numeric_limits<std::size_t>::max()},  // The queues bound it.
               {.on_start = std::move(on_start), .serve = [this](Runnable&) { serve(); }}) {
  threads_.ensure(1);
}

bool CallbackThreads::post(CallbackQueue& queue, Runnable& callback) noexcept {
  const std::lock_guard locked(lock_);
  if (is_stopping_) return false;
  if (queue.ledger_ != nullptr) queue.ledger_->hold();
  queue.waiting_.push_back(callback);
  offer(queue);
  return true;
}

void CallbackThreads::list_if_ready(CallbackQueue& queue) noexcept {
  if (!queue.waiting_.empty() && queue.running_ < CallbackQueue::most_at_once &&
      !std::exchange(queue.is_ready_, true)) {
    ready_.push_back(queue);
  }
}

/// Also calls a thread for whatever is listed.
void CallbackThreads::offer(CallbackQueue& queue) noexcept {
  list_if_ready(queue);
  if (!ready_.empty() && !std::exchange(is_summoning_, true)) threads_.post(summons_);
}

void CallbackThreads::serve() noexcept {
  std::unique_lock locked(lock_);
  is_summoning_ = false;
  while (CallbackQueue* queue = ready_.pop_front()) {
    Runnable& callback = *queue->waiting_.pop_front();
    queue->is_ready_ = false;
    ++queue->running_;
    offer(*queue);
    locked.unlock();
    callback.run(callback);
    if (queue->ledger_ != nullptr) queue->ledger_->close();
    locked.lock();
    --queue->running_;
    list_if_ready(*queue);
  }
  threads_.about_to_finish();
}

void CallbackThreads::stop() noexcept {
  {
    const std::lock_guard locked(lock_);
    is_stopping_ = true;
  }
  threads_.stop();
}

}  // namespace bulkhead::detail
