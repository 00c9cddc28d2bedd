#include "bulkhead/bench/threads.hpp"

#include <atomic>
#include <condition_variable>
#include <ctime>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "bulkhead/errors.hpp"

namespace bulkhead::detail {
namespace {

/// Threads that sleep between batches and start each one together. They last, so that their
/// thread-local caches stay warm.
///
/// Waking is slow and uneven, so it is not timed: each helper reports in `ready_`, then spins until
/// `started_` shows its batch.
class BatchTeam {
 public:
  BatchTeam(std::size_t threads, ThreadLoop loop) : loop_(std::move(loop)), errors_(threads) {}

  ~BatchTeam() {
    announce(std::nullopt);
    for (std::thread& helper : helpers_) helper.join();
  }

  void run(bench::Call& call, std::size_t calls) {
    const std::size_t helpers = errors_.size() - 1;
    while (helpers_.size() < helpers) {
      helpers_.emplace_back(&BatchTeam::help, this, helpers_.size() + 1);
    }
    ready_ = finished_ = 0;
    const std::size_t batch = announce(calls);
    spin_until(ready_, helpers);
    call.resume();
    started_ = batch;
    do_part(0, calls);
    spin_until(finished_, helpers);
    call.pause();
    for (const std::exception_ptr& error : errors_) {
      if (error) std::rethrow_exception(error);
    }
  }

 private:
  /// It yields, because there may be more threads than CPUs.
  static void spin_until(const std::atomic<std::size_t>& value, std::size_t wanted) {
    while (value != wanted) std::this_thread::yield();
  }

  /// Wakes the helpers for a batch, and returns its number. Without `calls`, they leave.
  std::size_t announce(std::optional<std::size_t> calls) {
    const std::lock_guard lock(mutex_);
    calls_ = calls;
    wake_.notify_all();
    return ++announced_;
  }

  std::optional<std::size_t> await_announcement(std::size_t batch) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return announced_ >= batch; });
    return calls_;
  }

  void help(std::size_t thread) {
    for (std::size_t batch = 1; const auto calls = await_announcement(batch); ++batch) {
      ++ready_;
      spin_until(started_, batch);
      do_part(thread, *calls);
      // Reading a thread's CPU clock adds its time to the process's, which otherwise takes a tick.
      timespec unused{};
      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &unused);
      ++finished_;
    }
  }

  void do_part(std::size_t thread, std::size_t calls) noexcept {
    errors_[thread] = nullptr;
    try {
      loop_(thread, calls);
    } catch (...) {
      errors_[thread] = std::current_exception();
    }
  }

  const ThreadLoop loop_;
  std::vector<std::exception_ptr> errors_;  ///< By thread.
  std::vector<std::thread> helpers_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::size_t announced_ = 0;
  std::optional<std::size_t> calls_;

  std::atomic<std::size_t> ready_ = 0, started_ = 0, finished_ = 0;
};

}  // namespace

bench::Body body_on_threads(std::size_t threads, ThreadLoop loop) {
  if (threads < 1 || threads > 8192) throw UsageError("on_threads takes 1 to 8192 threads");
  return bench::Body::from_loop(
      [team = std::make_unique<BatchTeam>(threads, std::move(loop))](
          bench::Call& call, std::size_t calls) { team->run(call, calls); },
      threads);
}

}  // namespace bulkhead::detail
