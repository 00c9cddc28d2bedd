#pragma once

#include <optional>

#include "bulkhead/detail/jobs/completion.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead::detail {

struct JobExtras;

/// Where a job is. Whoever moves it out of a phase owns what comes next. A store of a waiting
/// phase pairs with the load in `take_waiting`, and the release of `ended` with `Job::stop`.
enum class Phase : unsigned char {
  created,  ///< Being submitted, or waiting for the step before it.
  parked,   ///< Waiting for room in a full pool.
  delayed,  ///< Holds a waiting place until its time comes.
  queued,   ///< In the backlog.
  started,
  ended,
};

/// When the waiter of a job that is stopped goes on.
///
/// Invariant: it leaves `undecided` once, by `Job::settle`. So no operation begins after its waiter
/// has been let go, and no waiter is let go while its operation may still take or write anything.
enum class Release : unsigned char {
  undecided,  ///< A callable may yet give an operation.
  at_stop,
  at_end,  ///< The work is an operation: see `Access::is_operation`.
};

/// The record of one piece of admitted work. Only the work itself depends on its type.
class Job : public Completion, public Runnable, public JobIdentity {
 public:
  /// Calls the work. Returns the coroutine that is still to run, or nothing if the value is in.
  virtual TaskHandle invoke() = 0;
  /// Takes the value from the finished coroutine, or throws its exception.
  virtual void collect() = 0;
  virtual void destroy_work() noexcept = 0;
  /// For work that will never start: adds what it must give back, if anything, to its `error`.
  virtual void hand_back(std::exception_ptr& error) noexcept = 0;

  std::string_view name() const noexcept final;
  std::exception_ptr refusal() const noexcept final { return nullptr; }
  std::string_view origin() const noexcept final;
  Job* as_job() noexcept final { return this; }
  void stop(Status reason) noexcept final;
  Ref<Completion> input(std::size_t index) noexcept final;

  /// Decides `waiter_release` unless that is done, and gives what it is. It orders no memory.
  Release settle(Release wanted) noexcept {
    Release seen = Release::undecided;
    return waiter_release.compare_exchange_strong(seen, wanted, relaxed) ? wanted : seen;
  }

  bool is_operation() const noexcept { return waiter_release.load(relaxed) == Release::at_end; }

  std::atomic<Phase> phase{Phase::created};
  unsigned char priority = 1;
  bool has_future = false;
  bool is_borrowed = false;
  bool is_coroutine = false;
  bool is_step = false;
  bool has_place = false;         ///< Holds one of `max_active`, until `place_users` falls to 0.
  bool is_accounted_for = false;  ///< Its submitter or a handler has heard how it ended.
  std::atomic<bool> has_begun{false};
  Status discarded_as = Status::ok;  ///< With `discarded_for`, on the way to a courier.
  Affinity affinity;
  std::uint16_t shard = 0;
  std::atomic<std::uint32_t> place_users{1};
  std::uint8_t name_index = 0;  ///< In its pool's `JobNames`.
  std::atomic<Release> waiter_release{Release::undecided};
  StopTree tree;
  std::chrono::nanoseconds submitted_at{};  ///< These two are from `Timers::stamp`.
  std::chrono::nanoseconds begun_at{};
  JobExtras* extras = nullptr;  ///< Owned. Null until an option, a timer or a wait needs it.
  Job* lender = nullptr;        ///< Counted. The waiter on whose place this runs.
  const char* discarded_for;
  Job* next_queued;
  ListLink<Job> link;
  StopScope root;

 protected:
  Job() noexcept {}  // NOLINT(modernize-use-equals-default): leaves the links uninitialised
  ~Job() override;
};

inline Job* current_job() noexcept { return static_cast<Job*>(job_in(this_thread.scope)); }

template <class W>
class JobOf final : public Job {
  using T = WorkResult<W>;
  static constexpr bool coroutine = AsyncWork<W>;

 public:
  template <class From>
  explicit JobOf(std::in_place_t, From&& work) : work_(std::in_place, std::forward<From>(work)) {
    is_coroutine = coroutine;
    if (Access::is_operation(*work_)) waiter_release.store(Release::at_end, relaxed);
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

  void hand_back(std::exception_ptr& error) noexcept override {
    if constexpr (std::is_base_of_v<NativeAwaitable, W> && requires { work_->hand_back(error); }) {
      error = work_->hand_back(error);
    }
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
