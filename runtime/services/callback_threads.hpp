#pragma once

#include <cstddef>
#include <functional>
#include <mutex>

#include "runtime/services/ledger.hpp"
#include "runtime/threads/elastic_threads.hpp"

namespace bulkhead::detail {

class CallbackThreads;

/// Callbacks of one kind, for one pool. They run on `CallbackThreads`, at most `most_at_once` at a
/// time, so those that block hold up no other queue.
class CallbackQueue {
 public:
  static constexpr std::size_t most_at_once = 16;

  /// If there is a `ledger`, it is not idle while a callback is pending.
  CallbackQueue(CallbackThreads& threads, Ledger* ledger) noexcept
      : threads_(threads), ledger_(ledger) {}

  /// From any thread. Once the threads have stopped, the callback runs in this call.
  void post(Runnable& callback) noexcept;

 private:
  friend class CallbackThreads;

  CallbackThreads& threads_;
  Ledger* ledger_;
  // Under the threads' lock.
  RunnableFifo waiting_;
  std::size_t running_ = 0;
  bool is_ready_ = false;
  CallbackQueue* next_ready_ = nullptr;
};

/// A runtime's threads for user code that has no job, which timer and IO threads must not run.
///
/// Invariant, under the lock: a queue is in `ready_` if it has a callback that may run. A thread is
/// then on its way to the list, or will come back to it when its own callback returns.
class CallbackThreads {
 public:
  /// Starts one thread, which stays. Each calls `on_start` first.
  CallbackThreads(Placer& placer, const ThreadPlan& where, std::function<void()> on_start);
  ~CallbackThreads() { stop(); }

  void move_to(const ThreadPlan& where) noexcept { threads_.move_to(where); }

  /// Runs what is pending and ends the threads. The queues must live until then.
  void stop() noexcept;

 private:
  friend class CallbackQueue;

  bool post(CallbackQueue& queue, Runnable& callback) noexcept;
  void list_if_ready(CallbackQueue& queue) noexcept;
  void offer(CallbackQueue& queue) noexcept;
  void serve() noexcept;

  std::mutex lock_;
  Fifo<CallbackQueue, &CallbackQueue::next_ready_> ready_;
  Runnable summons_{};  // Posted to bring one thread to `ready_`.
  bool is_summoning_ = false;
  bool is_stopping_ = false;
  ElasticThreads threads_;
};

}  // namespace bulkhead::detail
