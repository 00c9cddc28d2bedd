#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "bulkhead/detail/jobs/job.hpp"
#include "runtime/threads/inbox.hpp"

namespace bulkhead::detail {

class BlockedThread;
class Services;

/// A pool whose threads may block, as those threads see it while they do.
class ThreadHost : public Executor {
 public:
  /// Set on each thread of a blocking pool.
  static inline constinit thread_local ThreadHost* of_this_thread = nullptr;
  /// Below this address the thread has used half of its stack, and runs no further guest.
  static inline constinit thread_local std::uintptr_t stack_middle = 0;

  /// Each is called by the blocked thread itself, in this order. `serve` runs the thread's guests,
  /// or sleeps, until it has mail. `leave` gives the guests that are left back to the pool.
  virtual void enter(BlockedThread& thread) noexcept = 0;
  virtual Runnable& serve(BlockedThread& thread) noexcept = 0;
  virtual void leave(BlockedThread& thread) noexcept = 0;

 protected:
  ~ThreadHost() = default;
};

/// A thread that waits for a job or a future. If it belongs to a blocking pool, the jobs of that
/// pool that it depends on are its *guests*: they may have its thread slot, so nested waits cannot
/// starve the pool. runtime/pools/README.md explains this.
///
/// It marks every job that it depends on, in any pool, and a marked job passes its marks on to what
/// it awaits. Invariant: no such job is missed. The thread marks a job and then reads that job's
/// waits; a job lists a wait and then looks for new marks. The marks are sequentially consistent,
/// so this holds as it does for a stop: see `StopScope`.
class BlockedThread final : public Executor, public PooledObject {
 public:
  /// Owns the calling thread's wait, for as long as it lives.
  class Visit {
   public:
    /// If `relays_stop`, a stop of the caller reaches `awaited` even while the thread is busy with
    /// a guest. At `until` it gets mail that `is_time_out`, once. Throws bad_alloc.
    Visit(Completion& awaited, bool relays_stop, TimePoint until = TimePoint::max());
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

    BlockedThread* operator->() const noexcept { return thread_.get(); }
    BlockedThread& operator*() const noexcept { return *thread_; }

   private:
    Ref<BlockedThread> thread_;
  };

  /// What a borrowed job uses, but does not keep alive once it has ended.
  struct Surroundings {
    Ref<Job> tree_owner;
    PoolShare pool;
  };

  /// Whether the thread may have to go on while a job that it waits for still runs.
  enum class Risk : unsigned char {
    none,
    stoppable,  ///< A deadline or a sibling may stop the job's waiter, which still awaits its end.
    outlasted,  ///< A future lies between, which lets the waiter go.
  };

  /// What lies between the thread and a job.
  struct Path {
    Risk risk = Risk::none;
    /// How often it leads from another thread to that thread's guest. Such a step may pass by a
    /// nearer thread of the same pool, which may be this one, further up its stack.
    unsigned shortcuts = 0;
  };

  /// A wait on the way from the thread to a job.
  struct Edge {
    /// For a wait of the job at the end of `path`.
    static Edge from(const WaitInfo& wait, Path path) noexcept;
    /// The same, for a waiter that may go on before the edge is followed.
    static Edge lasting(const WaitInfo& wait, Path path);

    Ref<Completion> awaited;
    Path path;
    Surroundings kept{};  ///< May be empty while the waiter cannot go on.
  };

  /// A timed guest on its way to the one thread that may stand in for this one.
  struct StandIn : Runnable {
    BlockedThread* owner;  ///< Counted. Null while there is no stand-in.
    Runnable* guest;
  };

  /// What its pool keeps of it, under that pool's lock.
  struct Guests {
    RunnableFifo in_place;
    RunnableFifo timed;  ///< These get a thread of their own, so that this one can leave in time.
    StandIn stand_in{};
    bool is_asleep = false;
    bool has_strays = false;  ///< Some may be among the pool's other work.
  };

  void retain() noexcept { refs_.add(); }
  void drop() noexcept {
    if (refs_.drop()) delete this;
  }

  /// Sends it mail. From any thread.
  void schedule(std::span<Runnable* const> batch, Affinity affinity) noexcept override;
  /// Makes it look at its guests again. From any thread.
  void poke() noexcept;
  /// Marks the jobs behind `edge`, and tells their pools. From any thread.
  void follow(Edge edge) noexcept;

  // For the thread itself.
  /// `follow`, for all that it waits for.
  void follow_all() noexcept;
  /// Serves its guests until there is mail.
  Runnable& next_mail() noexcept;
  bool is_time_out(const Runnable& mail) const noexcept { return &mail == &time_out_; }
  /// Call it before running a guest.
  void begin_guest() noexcept;
  /// Null if there is no mail. If it `sleeps`, null if it was poked.
  Runnable* look_for_mail(bool sleeps) noexcept;

  /// Null for a thread of no blocking pool.
  ThreadHost* host() const noexcept { return host_; }
  const Services* services() const noexcept { return services_; }
  bool has_left() const noexcept { return has_left_.load(relaxed); }
  /// The job that waits, if the caller is this thread. No other can be sure that it has not ended.
  Job* waiter_if_own() const noexcept;

  /// Notes a job of another blocking pool that it depends on. From any thread.
  void add_need(Job& job) noexcept;
  void list_needs(std::vector<Ref<Job>>& needs) const;

  Guests guests;
  ListLink<BlockedThread> link{};

 private:
  BlockedThread(Completion& awaited, bool relays_stop, TimePoint until) noexcept;
  void relay_stop() noexcept;

  RefCount refs_;
  ThreadHost* const host_;
  const Services* const services_;
  const ThreadState* const thread_;
  StopScope* const scope_;
  Completion& awaited_;
  const bool relays_stop_;
  Inbox inbox_;
  TimePoint until_;
  Runnable poke_{};
  Runnable time_out_{};
  // Flags that order no memory: the inbox's lock, or the pool's, lies between writer and reader.
  std::atomic<bool> is_poked_{false};
  std::atomic<bool> has_left_{false};
  // Set and then the scope is read, while a stop marks the scope and then reads this. All four are
  // sequentially consistent, so one of the two relays the stop.
  std::atomic<bool> has_had_guest_{false};

  mutable Lock needs_lock_;
  std::vector<Ref<Job>> needs_;
};

}  // namespace bulkhead::detail
