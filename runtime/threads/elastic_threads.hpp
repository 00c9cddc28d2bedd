#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "bulkhead/detail/threads/thread_state.hpp"
#include "runtime/threads/thread.hpp"

namespace bulkhead::detail {

/// Threads that may block: one starts when work finds none free, and ends when long idle.
class ElasticThreads {
 public:
  struct Limits {
    std::size_t min = 1;
    std::size_t max = 1;
    Duration keep_alive = std::chrono::seconds(1);
  };

  /// Each runs on one of the threads.
  struct Duties {
    std::function<void()> on_start{};
    std::function<void(Runnable&)> serve{};
    std::function<void()> on_stop{};
    /// Whether work may still be posted that no `ensure` precedes. If so, one thread stays
    /// until `review`.
    std::function<bool()> expects_work{};
  };

  ElasticThreads(Placer& placer, ThreadSpec spec, Limits limits, Duties duties);
  ~ElasticThreads() { stop(); }

  /// Starts threads until there are `count`, then sets `limits` if given. Throws
  /// std::system_error if it cannot.
  void ensure(std::size_t count, std::optional<Limits> limits = {});

  /// If no further thread can start, the work waits for one of those there are. False if stopped.
  bool post(Runnable& runnable) noexcept;

  /// False unless a thread is free for the work, or starts now. That may be one more than the
  /// limit, which ends soon after it is idle. `commit` is called before the thread can see the
  /// work.
  template <class Commit>
  bool try_post(Runnable& runnable, Commit&& commit) noexcept {
    const std::lock_guard locked(lock_);
    if (stopping_ || !find_member(true)) return false;
    commit();
    queue_.push_back(runnable);
    ++queued_;
    return true;
  }

  /// `expects_work` may have become false.
  void review() noexcept;

  /// From inside `serve`: this thread is as good as free, so start no other for the next work.
  void about_to_finish() noexcept;

  void set_limits(Limits limits) noexcept;
  void move_to(const ThreadPlan& where) noexcept;
  std::size_t size() const noexcept { return size_.load(relaxed); }

  /// Lets the threads finish what was posted, and joins them.
  void stop() noexcept;

 private:
  struct Member {
    Thread thread;
    std::condition_variable wake;
    bool expected = true;  // Counted in `expected_`.
  };
  using Members = std::list<Member>;

  void start_member();
  bool find_member(bool beyond_max) noexcept;
  void call_idle_member() noexcept;
  void work(Members::iterator self) noexcept;
  bool try_leave() noexcept;
  bool await_work(Member& self, std::unique_lock<std::mutex>& locked);

  static thread_local Member* current_;

  Placer& placer_;
  Duties duties_;
  std::atomic<std::size_t> size_{0};

  std::mutex lock_;
  ThreadSpec spec_;
  Limits limits_;
  RunnableFifo queue_;
  std::size_t queued_ = 0;
  std::size_t expected_ = 0;   // Members that will look at the queue before long.
  std::vector<Member*> idle_;  // The newest is called first, so that the others can time out.
  Members members_;
  Members last_to_leave_;  // Joined by the next to leave.
  std::condition_variable left_;
  bool awaits_review_ = false;
  bool stopping_ = false;
};

}  // namespace bulkhead::detail
