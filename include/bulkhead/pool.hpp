#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "bulkhead/config.hpp"
#include "bulkhead/future.hpp"
#include "bulkhead/job_options.hpp"
#include "bulkhead/shutdown.hpp"
#include "bulkhead/stats.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// How `Pool::every` spaces its runs.
enum class Cadence : unsigned char {
  fixed_rate,   ///< Starts are a period apart. Ticks that a long run covers are skipped.
  fixed_delay,  ///< A period lies between the end of one run and the start of the next.
};

namespace detail {

class ManagedPool;
class PoolCore;

/// A named callable is borrowed as it is, without a copy.
template <class W>
decltype(auto) borrow(W&& work) {
  if constexpr (std::is_lvalue_reference_v<W> && std::invocable<W>) {
    return std::ref(work);
  } else {
    return std::forward<W>(work);
  }
}

Task<> repeat(Duration period, Cadence cadence, Duration first, std::function<Task<>()> run);
void check_period(Duration period);

}  // namespace detail

/// What all three kinds of pool can do. A pool belongs to its `Runtime`. Any thread may call
/// anything, unless a call says otherwise. In the child of a `fork`, all but `name`, `state` and
/// `worker_count` throw `UsageError`.
class PoolBase {
 public:
  PoolBase(const PoolBase&) = delete;
  PoolBase& operator=(const PoolBase&) = delete;

  /// From its config.
  std::string_view name() const noexcept;
  /// How far a shutdown has come.
  State state() const noexcept;
  /// Its counters, read one after another while work goes on.
  Stats stats() const;
  /// The jobs that have started and not ended, suspended ones included.
  std::vector<RunningJob> running_jobs() const;

  /// Blocks until the pool has no unfinished job, sleeping and periodic ones included. Throws
  /// `UsageError` on a compute worker, in a callback, and in a job that it would wait for.
  void wait_idle();

  /// As `Runtime::shutdown`, for this pool alone.
  ShutdownReport shutdown(Duration grace);
  /// `shutdown` without a grace.
  ShutdownReport shutdown_now() { return shutdown({}); }

 protected:
  friend struct detail::Access;

  detail::ManagedPool& managed() const noexcept { return *pool_; }
  explicit PoolBase(std::shared_ptr<detail::ManagedPool> pool) noexcept : pool_(std::move(pool)) {}
  ~PoolBase() = default;

 private:
  std::shared_ptr<detail::ManagedPool> pool_;
};

/// A pool that runs jobs. Owning calls (`submit`, `post`, `admit`, `every`) start a job that may
/// outlive the caller. Borrowing calls (`run`, `on`) return only after the work has ended.
///
/// Each throws `UsageError` for bad options, and bad_alloc if it cannot make the job. A full pool
/// follows `when_full`; a refusal is the job's outcome, and is thrown only by a borrowing call.
class Pool : public PoolBase {
 public:
  /// Starts a job, in the caller's context, and gives its future. If the pool is full, then by
  /// default a thread outside the runtime blocks until there is room. On any other thread the call
  /// returns, and the job waits.
  template <Work W>
  Future<detail::WorkResult<W>> submit(W&& work) {
    return Future<detail::WorkResult<W>>(submit_job(detail::make_job(std::forward<W>(work)), {}));
  }
  template <Work W>
  Future<detail::WorkResult<W>> submit(W&& work, const JobOptions& options) {
    return Future<detail::WorkResult<W>>(
        submit_job(detail::make_job(std::forward<W>(work)), &options));
  }
  /// Submits work that a pool handed back, under its old name and with no other option.
  Future<void> submit(UnstartedJob&& job);

  /// `submit` without a future. Returns `ok` if the job is in, or waits for room; a failure after
  /// that goes to `Config::on_error`. Otherwise returns how it ended.
  template <Work W>
  Status post(W&& work) {
    return post_job(detail::make_job(std::forward<W>(work)), nullptr);
  }
  template <Work W>
  Status post(W&& work, const JobOptions& options) {
    return post_job(detail::make_job(std::forward<W>(work)), &options);
  }

  /// Posts work that a pool handed back, under its old name.
  [[nodiscard]] Status post(UnstartedJob&& job) {
    const JobOptions options{.name = std::string(job.name())};
    return post(std::move(job), options);
  }

  /// `submit` for coroutines: under `WhenFull::wait` it suspends until there is room. If the
  /// caller is stopped meanwhile, it cancels the job and throws that stop.
  template <Work W>
  Task<Future<detail::WorkResult<W>>> admit(W&& work, JobOptions options = {}) {
    return admit_as<detail::WorkResult<W>>(detail::make_job(std::forward<W>(work)),
                                           std::move(options));
  }

  /// Runs the work as a job that shares the caller's deadline and stop, and blocks until it has
  /// ended. Gives its value or throws its error. On a compute worker it is a `UsageError`.
  template <Work W>
  detail::WorkResult<W> run(W&& work, const JobOptions& options = {}) {
    const auto job = detail::make_job(detail::borrow(std::forward<W>(work)));
    run_job(*job, options);
    return job->template take<detail::WorkResult<W>>().value();
  }

  /// Calls `function`, which may be a coroutine, again and again until the future is cancelled or
  /// a shutdown begins. Runs never overlap, and one that throws is reported to `on_error`. The
  /// first comes after `options.delay`, or else after one period. Throws `UsageError` unless the
  /// period is more than zero.
  template <std::invocable F>
  Future<void> every(Duration period, F function, Cadence cadence = Cadence::fixed_rate,
                     JobOptions options = {}) {
    detail::check_period(period);
    const Duration first = options.delay > Duration() ? std::exchange(options.delay, {}) : period;
    options.daemon = true;
    auto run_once = [shared = std::make_shared<F>(std::move(function))]() -> Task<> {
      co_await detail::as_task(std::ref(*shared));
    };
    return submit(detail::repeat(period, cadence, first, std::move(run_once)), options);
  }

  // These turn what is not `Work` into one plain compiler error.
  template <class Options = JobOptions, class... Rest>
  void submit(detail::NotWork, Options&& = {}, Rest&&...);
  template <class Options = JobOptions, class... Rest>
  void post(detail::NotWork, Options&& = {}, Rest&&...);
  template <class Options = JobOptions, class... Rest>
  void admit(detail::NotWork, Options&& = {}, Rest&&...);
  template <class Options = JobOptions, class... Rest>
  void run(detail::NotWork, Options&& = {}, Rest&&...);

 protected:
  friend struct detail::Access;

  detail::PoolCore& core() const noexcept;
  detail::JobPool& job_pool() const noexcept;
  void submit_awaited(detail::Job& job, const JobOptions& options);
  using PoolBase::PoolBase;
  ~Pool() = default;

 private:
  detail::Ref<detail::Completion> submit_job(detail::Ref<detail::Job> job,
                                             const JobOptions* options);
  Status post_job(detail::Ref<detail::Job> job, const JobOptions* options);
  Task<detail::Ref<detail::Completion>> admit_job(detail::Ref<detail::Job> job,
                                                  const JobOptions& options);
  void run_job(detail::Job& job, const JobOptions& options);

  template <class T>
  Task<Future<T>> admit_as(detail::Ref<detail::Job> job, JobOptions options) {
    co_return Future<T>(co_await admit_job(std::move(job), options));
  }
};

/// Pinned work-stealing workers, for work that never blocks.
class CpuPool final : public Pool {
 public:
  explicit CpuPool(std::shared_ptr<detail::ManagedPool> pool) noexcept : Pool(std::move(pool)) {}

  /// Calls a plain function so that its forks and loops run in this pool, and gives its value or
  /// throws its error. In a job on one of the pool's workers it is an ordinary call.
  ///
  /// Any other thread becomes an *entrant*: it runs the function itself, and the workers steal from
  /// it. That counts as a job, which shares the caller's deadline and stop, needs no room or
  /// permit, and may no more block than a worker may. If there are four entrants already, a worker
  /// runs the function while the caller waits; but another pool's worker, which must not wait, runs
  /// it alone, and has no `worker_index` meanwhile. Once a shutdown has begun, a caller outside any
  /// job gets `Rejected`.
  template <std::invocable F>
  std::remove_cvref_t<std::invoke_result_t<F&>> enter(F&& function) {
    using T = std::remove_cvref_t<std::invoke_result_t<F&>>;
    static_assert(!detail::Awaitable<T>, "enter calls a plain function: for a coroutine, use run");
    if (is_entered()) return function();
    std::optional<detail::Value<T>> value;
    auto call = [&] { value.emplace(detail::call(function)); };
    enter_from_outside([](void* erased) { (*static_cast<decltype(call)*>(erased))(); }, &call);
    return detail::unwrap<T>(std::move(*value));
  }

  /// What `this_task::worker_count` gives inside this pool.
  std::size_t worker_count() const noexcept;

  /// The settings in force.
  CpuPoolConfig config() const;
  /// Applies all of `config`, or none: it throws `UsageError` for a bad setting or a change to
  /// `name`, `nice` or `stack_size`, and std::system_error if a thread cannot start.
  void reconfigure(const CpuPoolConfig& config);

 private:
  bool is_entered() const noexcept;
  void enter_from_outside(void (*body)(void*), void* argument);
};

/// Threads that come and go, for calls that block and that io_uring cannot make.
class BlockingPool final : public Pool {
 public:
  explicit BlockingPool(std::shared_ptr<detail::ManagedPool> pool) noexcept
      : Pool(std::move(pool)) {}

  /// The settings in force.
  BlockingPoolConfig config() const;
  /// As `CpuPool::reconfigure`.
  void reconfigure(const BlockingPoolConfig& config);
};

namespace detail {

template <class T>
Task<T> run_on(Pool& pool, Ref<Job> job, JobOptions options) {
  Access::submit_awaited(pool, *job, options);
  static_cast<void>(co_await OutcomeOf(*job));
  co_return job->take<T>().value();
}

}  // namespace detail

/// Goes to `pool`, runs the work there, and comes back when it has ended. It is `Pool::run` for a
/// task, and suspends while the pool is full.
template <Work W>
Task<detail::WorkResult<W>> on(Pool& pool, W&& work, JobOptions options = {}) {
  return detail::keeping_kind(work, [&] {
    auto job = detail::make_job(detail::borrow(std::forward<W>(work)));
    return detail::run_on<detail::WorkResult<W>>(pool, std::move(job), std::move(options));
  });
}
template <class Options = JobOptions, class... Rest>
Task<> on(Pool&, detail::NotWork, Options&& = {}, Rest&&...);

}  // namespace bulkhead
