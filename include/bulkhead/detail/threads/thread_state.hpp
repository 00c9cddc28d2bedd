#pragma once

#include <chrono>
#include <coroutine>
#include <cstdint>
#include <span>

#include "bulkhead/detail/base/access.hpp"
#include "bulkhead/detail/base/list.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

class StopScope;
class Services;
class Strand;
struct WorkQueues;

/// Something that a thread can pick up and run. It lives in its owner's frame or record.
struct Runnable {
  void (*run)(Runnable&) noexcept;
  StopScope* scope;
  Runnable* next;                           ///< For the queue that holds it.
  std::chrono::nanoseconds handed_over_at;  ///< Set by that queue's pool. Zero if it is not timed.
};

using RunnableFifo = Fifo<Runnable, &Runnable::next>;

/// A node, as an index into the plan's machine, and whether work must stay on it.
struct Affinity {
  std::uint16_t node = 0;
  bool strict = false;

  friend bool operator==(const Affinity&, const Affinity&) = default;
};

/// Threads that run what they are given. They never refuse, and may be called from anywhere.
class Executor {
 public:
  virtual void schedule(std::span<Runnable* const> batch, Affinity affinity) noexcept = 0;

  /// As a batch of one, unless the executor has a quicker way.
  virtual void schedule_one(Runnable& runnable, Affinity affinity) noexcept {
    Runnable* one = &runnable;
    schedule({&one, 1}, affinity);
  }

  /// For a caller with nothing else to do: as `schedule`, but lets one of the executor's threads
  /// run the batch on the caller's CPU before it returns. False, with nothing done, if none can.
  virtual bool lend_cpu(std::span<Runnable* const> /*batch*/, Affinity /*affinity*/) noexcept {
    return false;
  }

 protected:
  ~Executor() = default;
};

/// Where suspended work goes on.
struct ResumeTarget {
  Executor* executor = nullptr;
  Affinity affinity;

  void schedule(Runnable& runnable) const noexcept { executor->schedule_one(runnable, affinity); }

  friend bool operator==(const ResumeTarget&, const ResumeTarget&) = default;
};

enum class Role : unsigned char {
  outside,   ///< The user's own thread.
  compute,   ///< Never blocks.
  blocking,  ///< In a blocking pool.
  callback,  ///< Runs user code that has no job: stop callbacks, destructors of expired work.
  service,   ///< A timer or IO thread: never runs user code.
};

/// Null unless a profile follows this thread. It outlasts the saving and restoring of
/// `this_thread`.
extern constinit thread_local Strand* own_strand;

struct ThreadState {
  void set_queues(WorkQueues* to) noexcept {
    queues = to;
    fast_queues = own_strand == nullptr ? to : nullptr;
  }

  WorkQueues* queues = nullptr;  ///< Set while forks may be offered to other workers.
  /// The same, but null during a profile. One test thus finds both reasons for a fork's slow path.
  WorkQueues* fast_queues = nullptr;
  StopScope* scope = nullptr;
  // What the trampoline goes on with, once the coroutine that is running has returned to it.
  std::coroutine_handle<> resume_next{};
  Runnable* run_next = nullptr;
  std::uintptr_t stack_floor = 0;  ///< Coroutines call each other only above this address.
  int slice_left = 0;              ///< Resumptions until the trampoline must be visited.
  ResumeTarget target{};
  Services* services = nullptr;  ///< Of the runtime that owns this thread.
  Role role = Role::outside;
  bool is_node_bound = false;  ///< A worker on a machine with several nodes.
  bool serial = false;         ///< Running work under `caller_runs`.
  bool holds_slot = false;     ///< Counted by its pool as occupied.
};

/// As a `stack_floor`, it sends each task through the trampoline, where a profile sees it end.
inline constexpr std::uintptr_t no_direct_calls = ~std::uintptr_t{0} >> 1;

// No thread-local of the library names a TLS model. Executables get the fast one by themselves, and
// in a plug-in `initial-exec` would claim the loader's small reserve for all of its thread-locals.
extern constinit thread_local ThreadState this_thread;

/// Resumes `child` by a plain call, which is the fastest way, while the stack is shallow and the
/// slice lasts. Otherwise leaves it to the trampoline. If the child suspends, each caller up the
/// stack does too, so the stack is bounded either way.
[[gnu::always_inline]] inline void call_or_defer(std::coroutine_handle<> child) noexcept {
  const auto depth = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (--this_thread.slice_left > 0 && depth > this_thread.stack_floor) [[likely]] {
    child.resume();
  } else {
    this_thread.resume_next = child;
  }
}

/// Whether the next await must go by way of the trampoline.
[[gnu::always_inline]] inline bool is_slice_over() noexcept { return this_thread.slice_left <= 1; }

/// Counts an await that need not wait against the slice, unless that would end the slice.
[[gnu::always_inline]] inline bool try_charge_slice() noexcept {
  if (is_slice_over()) return false;
  --this_thread.slice_left;
  return true;
}

/// What `await_suspend` returns when there is no need to wait. At the end of the slice, `awaiter`
/// goes on by way of the trampoline, which gives other work its turn.
[[gnu::always_inline]] inline bool suspend_if_slice_ends(std::coroutine_handle<> awaiter) noexcept {
  if (try_charge_slice()) [[likely]] {
    return false;
  }
  this_thread.resume_next = awaiter;
  return true;
}

/// A runnable that knows where it should run.
struct Callback : Runnable {
  /// Asks for one whose fields are left unset, since it will most likely never be needed.
  struct Unset {};

  Callback() noexcept : Runnable{}, target{} {}
  explicit Callback(Unset /*tag*/) noexcept {}
  void dispatch() noexcept { target.schedule(*this); }

  union {
    ResumeTarget target;
  };
};

/// A suspended coroutine, with the pool and the scope that it left.
struct Resumption : Callback {
  Resumption() noexcept : coroutine{} {}
  explicit Resumption(Unset tag) noexcept : Callback(tag) {}

  static void resume(Runnable& self) noexcept {
    this_thread.resume_next = static_cast<Resumption&>(self).coroutine;
  }

  void capture(std::coroutine_handle<> suspended) noexcept {
    run = &resume;
    scope = this_thread.scope;
    target = this_thread.target;
    coroutine = suspended;
  }

  union {
    std::coroutine_handle<> coroutine;
  };
};

/// Marks the library's own awaitables, which bring a task back to its pool by themselves.
struct NativeAwaitable {};

}  // namespace bulkhead::detail
