#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "bulkhead/detail/jobs/job.hpp"
#include "bulkhead/job_options.hpp"
#include "runtime/jobs/job_extras.hpp"
#include "runtime/pools/load_shedder.hpp"
#include "runtime/pools/managed_pool.hpp"
#include "runtime/pools/permit_counter.hpp"
#include "runtime/probes/job_names.hpp"

namespace bulkhead::detail {

using JobList = List<Job, &Job::link>;

inline constexpr unsigned priority_count = 3;

// Reasons for a rejection.
inline constexpr const char* is_full = "it is full";
inline constexpr const char* is_shutting_down = "it is shutting down";
inline constexpr const char* no_memory = "there is no memory";
inline constexpr const char* cannot_delay = "a delayed job needs a capacity of 1 or more";

/// The priorities in the order to try them. Of 16 turns, normal leads in 3 and low in 1.
constexpr std::array<unsigned, priority_count> priority_order(unsigned turn) {
  if (turn % 16 == 15) return {2, 0, 1};
  if (turn % 4 == 3) return {1, 0, 2};
  return {0, 1, 2};
}

/// The life of a job, from admission to outcome, for both compute and blocking pools.
///
/// A job holds a place in `waiting_` from admission until it starts, and one in `active_` from then
/// until it ends. `lock_` guards the parked and delayed jobs and the seats; a plain job in a
/// compute pool with room never takes it. Lock order: `Shard::lock`, stop tree, `lock_`.
class PoolCore : public ManagedPool {
 public:
  std::shared_ptr<PoolCore> share() {
    return std::static_pointer_cast<PoolCore>(shared_from_this());
  }
  bool may_block() const noexcept { return kind() == PoolKind::blocking; }
  /// The jobs that could start now, which leaves out the delayed ones.
  std::int64_t due() const noexcept {
    return std::max<std::int64_t>(waiting_.inside() - delayed_count_.load(relaxed), 0);
  }

  // admission.cpp
  /// Binds a new job to this pool, its options and the caller's context. Throws `UsageError`.
  void prepare(Job& job, const JobOptions* options);
  /// Takes one count of the job. Returns `ok` if it was admitted or parked, else how it ended.
  /// If it sets `parked`, the caller must wait for `JobExtras::admitted`, stopped or not.
  Status submit(Job& job, Entry entry, Ref<Job>* parked = nullptr) noexcept;

  // withdrawal.cpp
  /// Lets the job's deadline and stop token stop it. Throws bad_alloc, with neither armed.
  void arm_stops(Job& job);
  /// Ends the job if it has not started, and says so. The caller holds a count of it.
  bool withdraw(Job& job, Status status, const char* why = nullptr) noexcept;

  // lending.cpp
  /// Starts a waiting job as soon as it is due, on the place of `waiter`.
  void lend(Job& job, Job& waiter) noexcept;
  /// As `lend`, but runs it to its end on the calling thread. False if it was not waiting.
  bool run_for(Job& job, Job& waiter) noexcept;
  /// The same for a prepared job, in place of `submit`.
  void run_unqueued(Job& job, Job& waiter) noexcept;
  /// Names the blocked thread that takes the job if no other is free when it is due. Null: none.
  void set_host(Job& job, Executor* host) noexcept;
  /// Runs a started job to its end on the calling thread, which waits for it.
  void run_awaited(Job& job) noexcept;
  /// The nearest job of this pool that the caller is part of.
  Job* enclosing_job() const noexcept;

  // job_life.cpp
  /// Whether its deadline has passed. The clock may be ahead of the timer that stops the scope.
  bool is_late(const StopScope& scope) const noexcept;
  /// Ends a job that never started and that the caller has taken out of its phase.
  void discard(Job& job, Status status, const char* why = nullptr) noexcept;
  /// The same, for a caller that must not run the job's destructors or `on_error`.
  void discard_by_courier(Job& job, Status status, const char* why) noexcept;
  /// Ends a continuation with the failure before it. It was never submitted, and is not counted.
  void skip(Job& job, Status status, std::exception_ptr error) noexcept;

  // inspection.cpp
  Pressure pressure() const noexcept final;
  std::vector<RunningJob> running_jobs() const final;
  std::optional<RunningJob> find_running(const void* address) const final;
  void list_jobs(std::vector<JobSnapshot>& jobs) final;

  // pool_core.cpp
  void begin_drain() noexcept final;
  void evict_waiting() noexcept final;
  void cancel_running() noexcept final;
  std::vector<UnstartedJob> collect_unstarted() final;

 protected:
  struct Rules {
    std::size_t capacity;
    std::size_t max_active;
    WhenFull when_full;
    Duration max_wait;
    Hooks hooks;

    template <class PoolConfig>
    static std::shared_ptr<const Rules> from(const PoolConfig& config) {
      return std::make_shared<const Rules>(Rules{config.capacity, config.max_active,
                                                 config.when_full, config.max_wait, config.hooks});
    }
  };

  /// Holds `lock_`, and afterwards tells the submitters of the jobs that were unparked meanwhile.
  class Section {
   public:
    explicit Section(PoolCore& pool) noexcept : pool_(pool) { pool_.lock_.lock(); }
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;
    ~Section();

    /// Starts and admits what there is now room for.
    void settle() noexcept;

   private:
    PoolCore& pool_;
    Fifo<JobExtras, &JobExtras::next_admitted> admitted_;
  };

  using ManagedPool::ManagedPool;

  // What differs between the kinds. Those that end in `_locked` run under `lock_`.
  virtual Affinity affinity_for(const JobOptions* options) = 0;
  /// Why no job could run now, or null. The job is rejected with that reason.
  virtual const char* ensure_thread() noexcept { return nullptr; }
  /// Finds a thread for a started job that runs on its waiter's place. False if the caller is that
  /// waiter, and must run it.
  virtual bool schedule_lent(Job& job, bool caller_waits) noexcept = 0;
  /// Queues the job without a lock, if the pool can and has room.
  virtual bool try_admit(Job& /*job*/) noexcept { return false; }
  /// Queues or starts the job, if there is room.
  virtual bool try_admit_locked(Job& job) noexcept = 0;
  /// Queues a job that holds a waiting place.
  virtual void enqueue_locked(Job& job) noexcept = 0;
  /// Starts queued jobs on free seats, where threads do not fetch them.
  virtual void fill_seats_locked() noexcept {}
  /// Takes a job out of the queue, still holding its waiting place. False if it is not there.
  virtual bool take_back(Job& job) noexcept = 0;
  /// The same for the oldest job of the lowest priority. Null if the queue is empty.
  virtual Job* take_oldest() noexcept = 0;
  /// No job can start while it is being visited.
  virtual void for_each_queued(const std::function<void(Job&)>& visit) = 0;
  /// `active_` was full and has room again.
  virtual void on_active_room() noexcept = 0;
  /// The calling thread is about to give up its seat.
  virtual void on_vacate() noexcept {}
  /// A job has left the queue out of turn, and the caller may run user code.
  virtual void tidy() noexcept {}

  void set_rules(std::shared_ptr<const Rules> rules) noexcept;
  std::shared_ptr<const Rules> rules() const noexcept;
  void add_gauges(Stats& stats) const override;
  void add_details(PoolMetrics& metrics) const override;
  void call_thread_hook(std::function<void()> Hooks::* hook) const noexcept;

  /// Makes a job that the caller has taken out of its phase into the runnable that begins it.
  static Runnable& start(Job& job, bool has_place) noexcept;
  bool try_enter_waiting() noexcept {
    if (!waiting_.try_enter()) return false;
    waiting_.note_peak();
    return true;
  }
  void leave_waiting() noexcept;
  void leave_active() noexcept;
  /// Gives up the calling thread's seat, if it has one.
  void vacate() noexcept;

  PermitCounter<> waiting_;
  PermitCounter<> active_;
  alignas(cache_line) mutable Lock lock_;
  std::size_t seats_ = 0;  ///< Threads that are occupied or spoken for.

 private:
  /// The jobs that have begun, and their times. Each thread keeps to one shard.
  struct alignas(cache_line) Shard {
    /// Null if there is no memory for it.
    Timing* timing_of(const Job& job) noexcept {
      const std::uint8_t index = job.name_index;
      return index < timings.size() && timings[index] ? timings[index].get() : add_timing(index);
    }
    Timing* add_timing(std::uint8_t name_index) noexcept;

    mutable Lock lock;
    JobList jobs;
    std::int64_t places = 0;
    std::vector<std::unique_ptr<Timing>> timings;  // By `Job::name_index`.
  };

  /// What becomes of the work of a job that ends.
  enum class Remains : unsigned char { destroy, keep };

  // admission.cpp
  void enrol(Job& job) noexcept;
  Status admit(Job& job, Entry entry, bool follow_up);
  bool try_admit_in_turn(Job& job, bool park) noexcept;
  bool try_place_locked(Job& job) noexcept;
  Status overflow(Job& job, Entry entry, bool follow_up);
  Status park(Job& job, Entry entry, bool follow_up);
  bool every_place_is_stalled() const noexcept;
  Status refuse(Job& job, Status status, const char* why) noexcept;

  // withdrawal.cpp
  void arm_max_wait(Job& job);
  void delay_locked(Job& job) noexcept;
  void disarm(Job& job) noexcept;
  bool take_waiting(Job& job) noexcept;
  Status verdict(const Job& job, const char*& why) const noexcept;
  static void on_deadline(Timer& timer) noexcept;
  static void on_delay(Timer& timer) noexcept;
  static void on_max_wait(Timer& timer) noexcept;

  // lending.cpp
  void start_lent(Job& job, bool caller_waits) noexcept;

  // job_life.cpp
  static void begin(Runnable& runnable) noexcept;
  static void on_coroutine_end(Runnable& runnable) noexcept;
  void run_in_place(Job& job, bool serial) noexcept;
  void finish(Job& job, std::exception_ptr error) noexcept;
  void end(Job& job, Status status, std::exception_ptr error, Remains remains) noexcept;
  Status triage(const Job& job, const char*& why) noexcept;
  void release_place(Job& job) noexcept;
  std::exception_ptr error_for(const Job& job, Status status, const char* why) const noexcept;

  /// A job cannot end while it is being visited.
  template <class Visit>
  void for_each_running(Visit&& visit) const {
    for (const Shard& shard : shards_) {
      const Locked locked(shard.lock);
      for (Job* job = shard.jobs.front(); job != nullptr; job = shard.jobs.after(*job)) visit(*job);
    }
  }

  // pool_core.cpp
  using Discard = void (PoolCore::*)(Job&, Status, const char*) noexcept;
  template <class Outcome>
  void discard_listed(const char* why, Outcome&& outcome,
                      Discard how = &PoolCore::discard) noexcept;

  JobList parked_;
  JobList delayed_;
  std::vector<UnstartedJob> unstarted_;
  bool collected_ = false;

  alignas(cache_line) std::atomic<std::size_t> parked_count_{0};
  std::atomic<std::int64_t> delayed_count_{0};
  std::atomic<Duration> max_wait_{Duration::never()};
  std::atomic<bool> has_job_hooks_{false};
  alignas(cache_line) mutable Lock rules_lock_;
  std::shared_ptr<const Rules> rules_;
  std::atomic<std::uint64_t> overrunning_{0};
  std::atomic<std::uint64_t> overflows_{0};
  LoadShedder triage_;
  alignas(cache_line) JobNames names_;
  std::array<Shard, shard_count> shards_;
};

}  // namespace bulkhead::detail
