#pragma once

#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

#include "bulkhead/detail/jobs/combination.hpp"
#include "bulkhead/detail/jobs/job.hpp"
#include "bulkhead/detail/jobs/outcome_wait.hpp"
#include "bulkhead/detail/jobs/ready_callback.hpp"
#include "bulkhead/job_options.hpp"
#include "bulkhead/result.hpp"

namespace bulkhead {

class Pool;
template <class T>
class SharedFuture;

namespace detail {

[[noreturn]] void throw_spent_future();

/// Which outcomes a continuation is for.
enum class RunsOn : unsigned char { success, any_outcome };

/// Submits `job` once `before` is ready, to `pool` or else to the pool of `before`.
Ref<Completion> chain(Completion& before, Ref<Job> job, RunsOn when, JobPool* pool,
                      const JobOptions& options);

/// Cancels the job of a wait that was stopped for `reason`, and returns the waiter's error.
std::exception_ptr cancel_for_waiter(Completion& completion, Status reason) noexcept;

template <class T>
Result<T> take_after_wait(Completion& completion, Status waited) {
  // A job that the waiter's own stop has cancelled ends the wait as that stop.
  if (waited == Status::ok || (completion.ready() && completion.status != Status::cancelled)) {
    return completion.take<T>();
  }
  return Result<T>(waited, cancel_for_waiter(completion, waited), completion.origin());
}

template <class T, bool AsResult>
class [[nodiscard]] FutureAwait final : public OutcomeWait {
 public:
  explicit FutureAwait(Future<T> future)
      : OutcomeWait(Access::state(future)), future_(std::move(future)) {}
  FutureAwait(FutureAwait&&) noexcept = default;
  ~FutureAwait() { leave(); }

  bool is_operation() const noexcept { return Access::is_operation(future_); }

  auto await_resume() {
    Result<T> result = take_after_wait<T>(completion(), OutcomeWait::await_resume());
    if constexpr (AsResult) {
      return result;
    } else {
      return std::move(result).value();
    }
  }

 private:
  Future<T> future_;
};

template <class T>
Value<T> value_of(Completion& done) {
  return call([&] { return done.take<T>().value(); });
}

template <class T, class F>
decltype(auto) call_with(F& function, Result<T>&& result) {
  if constexpr (std::is_void_v<T>) {
    result.value();
    return function();
  } else {
    return function(std::move(result.value()));
  }
}

}  // namespace detail

/// The outcome of an owning call, to be taken once. Dropping a future cancels nothing; a failure
/// that it would have carried goes to `Config::on_error`.
///
/// Any thread may use it, one at a time; but `cancel` and `ready` may overlap `get`, `result` and
/// `wait_for`. Calls
/// that take the outcome, or pass it on, throw `UsageError` unless the future is `valid`.
template <class T>
class Future : public detail::NativeAwaitable {
 public:
  /// An empty future, to assign to.
  Future() = default;
  explicit Future(detail::Ref<detail::Completion> state) noexcept : state_(std::move(state)) {}
  Future(Future&&) noexcept = default;
  Future(const Future&) = BULKHEAD_DELETE("a Future has one owner: pass it with std::move");
  Future& operator=(Future other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Future() {
    if (valid()) state_->abandon();
  }

  /// False once the outcome has been taken or passed on.
  bool valid() const noexcept { return state_ && !state_->observed; }
  /// Whether the outcome is in.
  bool ready() const noexcept { return state_ && state_->ready(); }

  /// A queued job never starts; a running one is asked to stop, and keeps a value that it returns
  /// anyway. May be called while another thread waits.
  void cancel() const noexcept {
    if (state_) state_->cancel();
  }

  /// Blocks, and gives the value or throws the job's error. On a compute worker it is a
  /// `UsageError`: `co_await` there. A blocking pool's thread meanwhile serves the jobs of that
  /// pool that it waits for. If the caller is stopped, it cancels the job and throws that stop.
  T get() { return wait_and_take("Future::get").value(); }
  /// As `get`, with any failure in the result.
  Result<T> result() { return wait_and_take("Future::result"); }

  /// Blocks, and says whether it became ready in time. Cancels nothing. Not on a compute worker.
  /// A stop of the caller ends it at once, so a loop around it must ask `stop_requested()`.
  bool wait_for(Duration limit) const {
    detail::require_may_block("Future::wait_for", "ready(), or co_await the future");
    if (!ready()) state().block_for(limit);
    if (!ready()) return false;
    detail::profile_point(detail::AtPoint::follow, &state_->slot);
    return true;
  }

  /// As `get`, for a coroutine. Another library's may await it too, and goes on in a thread kept
  /// for callbacks.
  auto operator co_await() && { return detail::FutureAwait<T, false>(std::move(*this)); }

  /// Uses this future up, and calls `function(Result<T>)` exactly once, outside any job. It is
  /// never queued behind jobs and never refused: it runs in this call if the future is ready, and
  /// otherwise on the thread that makes it so, or on a callback thread. So it must be brief and
  /// must not block. What it throws goes to `Config::on_error`. After bad_alloc the future is as it
  /// was.
  template <std::invocable<Result<T>> F>
  void on_ready(F function) {
    state();
    (new detail::ReadyCallbackOf<T, F>(std::move(function)))->start(release());
  }

  /// Uses this future up, and gives one that many can wait for. It needs
  /// `<bulkhead/shared_future.hpp>`.
  SharedFuture<T> share() && { return SharedFuture<T>(std::move(*this)); }

  // Each call below uses this future up and returns the next. A continuation is a job: it runs in
  // the pool of the future before it unless given another, and may return a value, a Task or a
  // Future. Bad options are a `UsageError`.

  /// `function(value)`. A failure skips it and passes on.
  template <class F>
  auto then(F function, const JobOptions& options = {}) {
    return continue_with(detail::RunsOn::success, nullptr, on_value(std::move(function)), options);
  }
  template <class F>
  auto then(Pool& pool, F function, const JobOptions& options = {}) {
    return continue_with(detail::RunsOn::success, pool_for<F>(pool), on_value(std::move(function)),
                         options);
  }

  /// `function(Result<T>)`, for either outcome.
  template <class F>
  auto handle(F function, const JobOptions& options = {}) {
    return continue_with(detail::RunsOn::any_outcome, nullptr, std::move(function), options);
  }
  template <class F>
  auto handle(Pool& pool, F function, const JobOptions& options = {}) {
    return continue_with(detail::RunsOn::any_outcome, pool_for<F>(pool), std::move(function),
                         options);
  }

  /// `function(const Result<T>&)` supplies a T in place of a failure.
  template <class F>
  Future recover(F function, const JobOptions& options = {}) {
    auto recovery = [function = std::move(function)](Result<T>& result) mutable -> Task<T> {
      if (result) co_return std::move(result).value();
      co_return co_await detail::as_task([&] { return function(result); });
    };
    return handle(std::move(recovery), options);
  }

  /// `function(const Result<T>&)` sees either outcome, which then passes on unchanged.
  template <class F>
  Future observe(F function, const JobOptions& options = {}) {
    auto observer = [function = std::move(function)](Result<T>& result) mutable -> Task<T> {
      co_await detail::as_task([&] { return function(std::as_const(result)); });
      co_return std::move(result).value();
    };
    return handle(std::move(observer), options);
  }

  /// `function(value, other's value)`, once both are in.
  template <class U, class F>
  auto combine(Future<U> other, F function, const JobOptions& options = {}) {
    auto both = [function = std::move(function)](auto&& values) mutable {
      return std::apply(function, std::forward<decltype(values)>(values));
    };
    return all(std::move(*this), std::move(other)).then(std::move(both), options);
  }

  /// Ends as `timed_out`, and cancels the work, unless it is ready within `limit`. One of the
  /// library's own operations is stopped and waited for instead, and keeps a value that it gives.
  Future timeout(Duration limit) {
    auto pass = [](detail::Inputs inputs, std::size_t) { return detail::value_of<T>(*inputs[0]); };
    return Future(detail::combine<T>(detail::Rule::all, {release()}, pass, limit));
  }

  /// Gives `fallback` in place of any failure. Needs no thread of the pool.
  Future or_value(detail::Value<T> fallback) {
    auto choose = [fallback = std::move(fallback)](detail::Inputs inputs, std::size_t) mutable {
      return inputs[0]->take<T>().value_or(std::move(fallback));
    };
    return Future(detail::combine<T>(detail::Rule::settled, {release()}, std::move(choose)));
  }

 private:
  friend struct detail::Access;

  detail::Completion& state() const {
    if (!valid()) detail::throw_spent_future();
    return *state_;
  }
  detail::Ref<detail::Completion> release() {
    state();
    return std::move(state_);
  }

  bool is_operation() const noexcept {
    const detail::Job* job = state_ ? state_->as_job() : nullptr;
    return job != nullptr && job->is_operation();
  }

  Result<T> wait_and_take(const char* call) {
    detail::require_may_block(call, "co_await std::move(future) in a Task, or future.then(...)");
    detail::Completion& completion = state();
    return detail::take_after_wait<T>(completion, completion.block_for_outcome());
  }

  /// `Pool` is incomplete here, so it is not looked into before `F` is known.
  template <class F>
  static detail::JobPool* pool_for(const auto& pool) noexcept {
    return &detail::Access::job_pool(pool);
  }

  template <class F>
  static auto on_value(F function) {
    return [function = std::move(function)](Result<T>& result) mutable {
      return detail::call_with(function, std::move(result));
    };
  }

  template <class F>
  auto continue_with(detail::RunsOn when, detail::JobPool* pool, F function,
                     const JobOptions& options) {
    detail::Completion& before = state();
    // The result lives in the closure, so that a coroutine may take it by reference.
    auto work = [future = std::move(*this), function = std::move(function),
                 result = std::optional<Result<T>>()]() mutable {
      result.emplace(future.release()->template take<T>());
      if constexpr (std::invocable<F&, Result<T>&&>) {
        return function(std::move(*result));
      } else {
        return function(*result);
      }
    };
    using Next = Future<detail::WorkResult<decltype(work)>>;
    return Next(detail::chain(before, detail::make_job(std::move(work)), when, pool, options));
  }

  detail::Ref<detail::Completion> state_;
};

/// All of the values, or the first failure, which cancels the rest.
template <class... T>
  requires(sizeof...(T) > 0)
Future<std::tuple<detail::Value<T>...>> all(Future<T>... futures) {
  using Values = std::tuple<detail::Value<T>...>;
  auto gather = [](detail::Inputs inputs, std::size_t) {
    auto input = inputs.begin();
    return Values{detail::value_of<T>(**input++)...};
  };
  return Future<Values>(
      detail::combine<Values>(detail::Rule::all, {detail::Access::release(futures)...}, gather));
}

namespace detail {

template <class T>
std::vector<Ref<Completion>> release_all(std::vector<Future<T>>& futures) {
  std::vector<Ref<Completion>> states;
  states.reserve(futures.size());
  for (Future<T>& future : futures) Access::state(future);
  for (Future<T>& future : futures) states.push_back(Access::release(future));
  return states;
}

}  // namespace detail

/// The same for a vector, which may be empty.
template <class T>
Future<std::vector<detail::Value<T>>> all(std::vector<Future<T>> futures) {
  using Values = std::vector<detail::Value<T>>;
  auto gather = [](detail::Inputs inputs, std::size_t) {
    Values values;
    values.reserve(inputs.size());
    for (const auto& input : inputs) values.push_back(detail::value_of<T>(*input));
    return values;
  };
  return Future<Values>(
      detail::combine<Values>(detail::Rule::all, detail::release_all(futures), gather));
}

/// The outcome of the first to end, which cancels the rest. Throws `UsageError` if there is none.
template <class T>
Future<T> any(std::vector<Future<T>> futures) {
  auto pick = [](detail::Inputs inputs, std::size_t winner) {
    return detail::value_of<T>(*inputs[winner]);
  };
  return Future<T>(detail::combine<T>(detail::Rule::any, detail::release_all(futures), pick));
}

/// The same for futures of one type, given one by one.
template <class T, std::same_as<Future<T>>... Rest>
Future<T> any(Future<T> first, Rest... rest) {
  std::vector<Future<T>> futures;
  futures.push_back(std::move(first));
  (futures.push_back(std::move(rest)), ...);
  return any(std::move(futures));
}

}  // namespace bulkhead
