#pragma once

#include <optional>

#include "bulkhead/detail/jobs/completion.hpp"
#include "bulkhead/detail/jobs/job_state.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead::detail {

class BlockedWaiters;
struct JobExtras;

/// How a job comes into its pool, which decides what a full pool may do with it.
enum class Entry : unsigned char {
  direct,  ///< `submit` and `post`. Only a thread outside the runtime waits with it.
  admit,   ///< Its submitter is a coroutine, which waits with it.
  // Others can reach these three before they are submitted.
  continuation,  ///< In the pool of the future before it: never refused for lack of room.
  crossing,      ///< A continuation in another pool, or with its own `when_full`.
  batch_item,    ///< Never refused for lack of room.
  // These three are borrowed: they may use the locals of a caller that waits for their end.
  run,
  on,
  fork,  ///< Of a blocking job, or `enter`. It needs neither room nor a permit.
};

/// Who hears how a job ended.
enum class Delivery : unsigned char {
  on_error,  ///< It was posted, so nobody else can.
  told,      ///< It was posted, and its submitter or a `when_full` handler knows.
  waiter,    ///< Its future or its borrower, and `on_error` if that future is dropped.
  both,      ///< Its future, and a `when_full` handler knows already.
};

/// Why a pool would not run a job.
enum class Refusal : unsigned char {
  none,
  full,
  too_many_waiting,
  all_wait_for_room,
  would_block_worker,
  dropped_as_oldest,
  max_wait,
  overloaded,
  shutting_down,
  no_memory,
  no_thread,
};

/// Where a job's share of `max_active` comes from. Only `Permits` changes it.
enum class PermitKind : unsigned char {
  wanted,     ///< It cannot begin without one.
  owned,      ///< It took one, which is free again once all of its users have ended.
  inherited,  ///< It runs on that of a job that waits for it.
  exempt,     ///< A fork, or work for a blocked thread whose own job has one.
};

/// The record of one piece of work in a pool. Only the work itself depends on its type.
class Job : public Completion, public Runnable, public JobIdentity, public StopTree {
 public:
  /// Calls the work. Returns the coroutine that is still to run, or nothing if the value is in.
  virtual TaskHandle invoke() = 0;
  /// Takes the value from the finished coroutine, or throws its exception.
  virtual void collect() = 0;
  virtual void destroy_work() noexcept = 0;
  /// The same for all jobs whose work has one type.
  virtual const void* work_type() const noexcept = 0;

  std::string_view name() const noexcept final;
  Environment& environment() const noexcept final;
  std::exception_ptr refusal() const noexcept final;

  std::string_view origin() const noexcept final;
  std::string describe() const final;
  Job* as_job() noexcept final { return this; }
  void stop(Status reason) noexcept final;
  bool pass_stop_on(Status reason) noexcept final;
  bool may_end_early() const noexcept final { return root.deadline != TimePoint::max(); }
  bool depends_on_early_end() const noexcept final;
  void note_blocked(BlockedThread& thread) noexcept final;
  Ref<Completion> input(std::size_t index) noexcept final;

  bool is_operation() const noexcept { return state.is_operation(); }
  bool is_borrowed() const noexcept { return entry >= Entry::run; }
  bool is_continuation() const noexcept {
    return entry == Entry::continuation || entry == Entry::crossing;
  }
  bool has_waiter() const noexcept { return delivery >= Delivery::waiter; }

  /// Stands for this job in a mutex that it has taken. The guard may outlive it, so an address
  /// alone could come to mean another job.
  std::uintptr_t holder_mark() const noexcept {
    // Without this factor, the marks of a burst of jobs would collide.
    constexpr std::uintptr_t spreads_bits = 0x9e3779b97f4a7c15;
    return reinterpret_cast<std::uintptr_t>(this) ^
           static_cast<std::uintptr_t>(submitted_at.count()) * spreads_bits;
  }

  /// The job that borrowed this one, if any.
  Job* borrower() const noexcept { return static_cast<Job*>(job_in(root.parent())); }

  JobState<> state;
  Entry entry = Entry::direct;
  Delivery delivery = Delivery::on_error;
  PermitKind permit = PermitKind::wanted;
  bool is_coroutine = false;
  unsigned char priority = 1;
  std::uint8_t name_index = 0;  ///< In its pool's `JobNames`.
  std::uint8_t shard = 0;       ///< Of its pool's `RunningJobs`.
  bool is_in_shard = false;     ///< Under that shard's lock.
  // Why it is being discarded, on the way to the thread that does so.
  Status discarded_as = Status::ok;
  Refusal discarded_for = Refusal::none;
  Affinity affinity;
  std::atomic<std::uint32_t> permit_users{1};  ///< This job, and those that inherit from it.
  std::uint32_t waits_for_room = 0;            ///< Calls of `admit` that those users are in.
  Job* permit_holder = nullptr;             ///< That it inherits from. Valid until this job ends.
  std::chrono::nanoseconds submitted_at{};  ///< These two are from `Timers::stamp`.
  std::chrono::nanoseconds begun_at{};
  JobExtras* extras = nullptr;  ///< Owned. Null unless an option, a timer or a wait needs it.
  std::atomic<BlockedWaiters*> blocked_waiters{nullptr};  ///< Owned. Null until there is one.
  Job* next_queued;
  ListLink<Job> link;
  StopScope root;

 protected:
  Job() noexcept {}  // NOLINT(modernize-use-equals-default): leaves the links uninitialised
  ~Job() override;
};

/// Null outside any job.
inline Job* current_job() noexcept { return static_cast<Job*>(job_in(this_thread.scope)); }

template <class W>
class JobOf final : public Job {
  using T = WorkResult<W>;
  static constexpr bool coroutine = AsyncWork<W>;

 public:
  template <class From>
  explicit JobOf(std::in_place_t, From&& work) : work_(std::in_place, std::forward<From>(work)) {
    is_coroutine = coroutine;
    if (Access::is_operation(*work_)) state.settle(Release::at_end);
  }

  TaskHandle invoke() override {
    if constexpr (coroutine) {
      task_ = start_work(*work_);
      return Access::handle(task_);
    } else {
      value_.emplace(call(std::move(*work_)));
      return {};
    }
  }

  void collect() override {
    if constexpr (coroutine) value_.emplace(Access::take(task_));
  }

  void destroy_work() noexcept override {
    task_ = {};
    work_.reset();
  }

  const void* work_type() const noexcept override {
    static constinit char tag = 0;
    return &tag;
  }

  void* value() noexcept override { return &value_; }

 private:
  std::optional<W> work_;
  [[no_unique_address]] std::conditional_t<coroutine, Task<T>, std::monostate> task_;
  std::optional<Value<T>> value_;
};

template <class W>
Ref<Job> make_job(W&& work) {
  if constexpr (std::is_constructible_v<std::decay_t<W>, W>) {
    return Ref<Job>::adopt(new JobOf<std::decay_t<W>>(std::in_place, std::forward<W>(work)));
  } else {
    static_assert(sizeof(W) == 0, "this work cannot be copied: pass it with std::move");
  }
}

}  // namespace bulkhead::detail
