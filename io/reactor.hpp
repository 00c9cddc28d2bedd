#pragma once

#include <array>
#include <optional>

#include "io/io_core.hpp"
#include "io/lending_credit.hpp"
#include "io/readiness.hpp"
#include "io/ring.hpp"
#include "runtime/base/adaptive_spin.hpp"
#include "runtime/base/owned_fd.hpp"
#include "runtime/base/parker.hpp"
#include "runtime/base/wait_forecast.hpp"
#include "runtime/scheduler/inject_queue.hpp"
#include "runtime/threads/elastic_threads.hpp"

namespace bulkhead::detail {

/// One IO thread. It takes operations through their calls and has their callers resumed.
///
/// A call is made by the ring, here if it cannot block, or else by a helper thread. The fallback
/// back end is a reactor without a ring. A call on a socket needs no slot of `depth`: it is parked
/// in the ring, or made here once the socket is ready. Other threads reach a reactor only through
/// `inbox_`, `stops_` and `orders_`, and then call `wake`.
class Reactor {
 public:
  enum Order : unsigned {
    look_at_stops = 1,
    /// The pool has been cancelled: interrupt each operation that has a `stop_reason`.
    look_at_all = 2,
    /// Nothing more will be submitted: pass on what can move, finish the rest, and end.
    retire = 4,
  };

  /// Returns once the thread is serving. Throws std::system_error if it cannot be.
  Reactor(IoCore& pool, const IoPoolConfig& config, const ThreadSpec& spec, bool must_have_ring,
          bool pins);
  ~Reactor();

  void submit(OperationCore& op) noexcept;
  void give(Order order) noexcept;
  /// Has `op` interrupted. The caller holds a lock that `let_go` takes for it.
  void post_stop(OperationCore& op) noexcept;

  bool can_watch(int fd) const noexcept { return watch_.can_watch(fd); }
  /// The IO thread's `fd` folder in /proc, or -1 if there is none.
  int descriptor_folder() const noexcept { return descriptor_folder_.get(); }
  bool has_ring() const noexcept { return has_ring_; }
  std::size_t depth() const noexcept { return depth_; }
  RingMetrics metrics() const noexcept;
  bool has_ended() const noexcept { return has_ended_.load(relaxed); }

 private:
  using Stage = OperationCore::Stage;
  using Operations = List<OperationCore, &OperationCore::in_reactor>;
  using Inbox = InjectQueue<Runnable, &Runnable::next>;

  /// Operations taken in or started at a time. Small enough that the workers have one
  /// batch to resume while the kernel has the next.
  static constexpr std::size_t batch_size = 32;

  void wake() noexcept;
  void set_up_ring(bool required, const std::vector<int>& pin_to);
  void serve() noexcept;
  void take_arrivals() noexcept;
  void obey_orders() noexcept;
  void start_queued() noexcept;
  void take_results() noexcept;
  void take_ready(bool wait) noexcept;
  void listen_for_stops() noexcept;
  void publish() noexcept;
  void resume_callers() noexcept;
  bool lend_cpu(std::span<Runnable* const> batch, ResumeTarget target) noexcept;
  void rest() noexcept;

  bool has_room() const noexcept;
  bool can_start() const noexcept;
  bool has_work() const noexcept;

  // The life of one operation.
  void proceed(OperationCore& op, bool await_readiness) noexcept;
  void enqueue(OperationCore& op, IoQueue& queue) noexcept;
  void dequeue(OperationCore& op) noexcept;
  void start(OperationCore& op) noexcept;
  void park(OperationCore& op) noexcept;
  void recall(OperationCore& op) noexcept;
  void call_here_on_socket(OperationCore& first) noexcept;
  /// Gives 0, or why there is no helper thread.
  int ensure_helper() noexcept;
  void give_to_helper(OperationCore& op) noexcept;
  void close_without_helper(OperationCore& op) noexcept;
  void call_ended(OperationCore& op, int result) noexcept;
  void take_result(OperationCore& op, int result) noexcept;
  bool outwait_closes(OperationCore& op) noexcept;
  bool withdraw(OperationCore& op) noexcept;
  void interrupt(OperationCore& op) noexcept;
  void let_go(OperationCore& op) noexcept;
  void finish(OperationCore& op, Status status) noexcept;
  void note_close_ended() noexcept;
  static void on_stop(StopListener& listener, Status reason) noexcept;

  Inbox inbox_;
  Parker<> parker_;
  const OwnedFd wake_event_;  // An eventfd, since the thread sleeps in the ring or the epoll set.
  std::atomic<bool> sleeps_on_futex_{false};  // Or else there. Published by the parker.
  std::atomic<unsigned> orders_{0};           // Like `inbox_`, "work" in the sense of `Parker`.
  Lock stops_lock_;
  List<OperationCore, &OperationCore::in_stops> stops_;
  bool has_ring_ = false;
  std::atomic<bool> has_ended_{false};

  alignas(cache_line) IoCore& pool_;
  const std::size_t depth_;
  const std::size_t most_helpers_;
  std::optional<Ring> ring_;
  DescriptorWatch watch_;
  OwnedFd descriptor_folder_;

  // Every operation here is in one of these two.
  Operations fresh_;
  Operations listening_;

  IoQueue for_depth_;
  IoQueue for_helper_;
  IoQueue for_descriptor_;  // Opens that met the limit on descriptors while a close was under way.
  std::size_t working_ = 0;
  std::size_t with_helpers_ = 0;
  unsigned closes_begun_ = 0;
  unsigned closes_ended_ = 0;

  RunnableFifo finished_;
  TimePoint now_;  // Read once for a batch, not for each operation.
  IoTally tally_;
  std::uint64_t calls_ = 0;  // Started in this pass.
  std::int64_t held_ = 0;
  mutable Lock metrics_lock_;
  RingMetrics metrics_;
  AdaptiveSpin spin_;
  WaitForecast forecast_;
  LendingCredit credit_;
  bool retiring_ = false;

  ElasticThreads helpers_;
  Thread thread_;
};

}  // namespace bulkhead::detail
