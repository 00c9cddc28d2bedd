#pragma once

#include <concepts>
#include <exception>
#include <new>
#include <optional>
#include <tuple>

#include "bulkhead/detail/base/call_ref.hpp"
#include "bulkhead/detail/base/value.hpp"
#include "bulkhead/detail/cancel/stop_scope.hpp"
#include "bulkhead/detail/scheduler/work_queues.hpp"

namespace bulkhead {
namespace detail {

/// Runs `body` where it can fork: on the first compute pool if the caller is a blocking job, else
/// on the caller's thread, serially. Throws `UsageError` outside any job.
void run_where_forks_work(const char* call, CallRef body);

template <class F>
[[gnu::noinline]] CallValue<F&> enter_parallel(const char* name, F&& body) {
  std::optional<CallValue<F&>> value;
  auto run = [&] { value.emplace(call(body)); };
  run_where_forks_work(name, CallRef(run));
  return std::move(*value);
}

/// `enter_parallel`, which a job on a worker can skip.
template <class F>
[[gnu::always_inline]] inline CallValue<F&> where_forks_work(const char* name, F&& body) {
  if (this_thread.queues != nullptr && this_thread.scope != nullptr) [[likely]] {
    return call(body);
  }
  return enter_parallel(name, body);
}

/// How many workers could run the caller's forks.
inline std::size_t pool_size() noexcept {
  return this_thread.queues != nullptr ? this_thread.queues->pool_size() : 1;
}

/// A temporary closure that is small and plain travels by value, so it can stay in registers.
template <class F>
concept TravelsByValue = !std::is_reference_v<F> && std::is_trivially_copyable_v<F> &&
                         std::is_copy_constructible_v<F> && sizeof(F) <= 32;

template <class F>
using BranchOf = std::conditional_t<TravelsByValue<F>, F, F&>;

/// The right branch of `join`. It lives on the joiner's stack.
template <class F>
class ForkOf final : public Fork {
 public:
  using Result = CallValue<F&>;

  explicit ForkOf(F& branch) noexcept : scope_(this_thread.scope), branch_(branch) {}
  ForkOf(const ForkOf&) = delete;
  ForkOf& operator=(const ForkOf&) = delete;
  ~ForkOf() {}  // NOLINT(modernize-use-equals-default): `take_stolen` ends the union's member

  /// `queues` is null where nothing was offered.
  [[gnu::always_inline]] Result join(WorkQueues* queues) {
    if (queues == nullptr || queues->forks.pop()) [[likely]] {
      return call(branch_);
    }
    return take_stolen(*queues);
  }

  [[gnu::noinline, gnu::cold]] void join_after_failure(WorkQueues* queues) noexcept {
    try {
      static_cast<void>(join(queues));
    } catch (...) {
      report_unobserved(std::current_exception());
    }
  }

 private:
  struct Outcome {
    std::optional<Result> value;
    std::exception_ptr error;
  };

  Origin origin() noexcept override { return {scope_, &latch_}; }

  bool run_stolen() noexcept override {
    Outcome& outcome = *::new (&outcome_) Outcome;
    try {
      outcome.value.emplace(call(branch_));
    } catch (...) {
      outcome.error = std::current_exception();
    }
    return true;
  }

  [[gnu::noinline]] Result take_stolen(WorkQueues& queues) {
    queues.await_stolen(latch_);
    struct Ending {
      Outcome& outcome;
      ~Ending() { outcome.~Outcome(); }
    } const ending{outcome_};
    if (outcome_.error) std::rethrow_exception(outcome_.error);
    return std::move(*outcome_.value);
  }

  StopScope* scope_;
  ForkLatch<> latch_;
  F branch_;
  union {
    Outcome outcome_;  // Made by the thief, so that a fork that is not stolen never touches it.
  };
};

template <class L, class R>
using Joined = std::tuple<CallValue<L&>, CallValue<R&>>;

template <class L, class R>
[[gnu::always_inline]] inline Joined<L, R> fork_and_join(WorkQueues* queues, L& left, R& right) {
  ForkOf<R> fork(right);
  if (queues != nullptr) queues->offer<Fork>(queues->forks, fork);
  auto run_left = [&]() __attribute__((always_inline)) -> CallValue<L&> {
    try {
      return call(left);
    } catch (...) {
      fork.join_after_failure(queues);
      throw;
    }
  };
  auto left_value = run_left();
  return {std::move(left_value), fork.join(queues)};
}

/// `join` on a thread that is no worker, or that a profile follows.
void fork_and_join_slowly(CallRef left, CallRef right);

template <class L, class R>
[[gnu::noinline, gnu::cold]] Joined<L, R> join_slowly(L left, R right) {
  std::optional<CallValue<L&>> left_value;
  std::optional<CallValue<R&>> right_value;
  auto run_left = [&] { left_value.emplace(call(left)); };
  auto run_right = [&] { right_value.emplace(call(right)); };
  fork_and_join_slowly(CallRef(run_left), CallRef(run_right));
  return {std::move(*left_value), std::move(*right_value)};
}

}  // namespace detail

/// Runs the branches, perhaps in parallel, and returns their values as a tuple (std::monostate for
/// `void`) once both have ended. While it waits, the caller runs only work forked under this call.
///
/// Both run even if one throws. The leftmost exception is then thrown, and another goes to
/// `on_error`. It throws `bad_alloc`, before either begins, if the worker's deque cannot grow.
///
/// Call it inside a job: anywhere else it throws `UsageError`. From a blocking job the branches go
/// to the first compute pool, and under `caller_runs` they run one after the other.
template <std::invocable Left, std::invocable Right>
[[gnu::always_inline]] inline auto join(Left&& left, Right&& right) {
  using L = detail::BranchOf<Left>;
  using R = detail::BranchOf<Right>;
  detail::WorkQueues* queues = detail::this_thread.fast_queues;
  if (queues == nullptr) [[unlikely]] {
    return detail::join_slowly<L, R>(left, right);
  }
  return detail::fork_and_join<L, R>(queues, left, right);
}

/// The same for three branches or more, as nested pairs.
template <std::invocable First, std::invocable... Rest>
  requires(sizeof...(Rest) >= 2)
auto join(First&& first, Rest&&... rest) {
  auto [head, tail] = bulkhead::join(first, [&] { return bulkhead::join(rest...); });
  return std::tuple_cat(std::tuple<decltype(head)>(std::move(head)), std::move(tail));
}

}  // namespace bulkhead
