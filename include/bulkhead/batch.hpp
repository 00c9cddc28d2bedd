#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "bulkhead/future.hpp"
#include "bulkhead/pool.hpp"

namespace bulkhead {

/// For `submit_batch`.
struct BatchOptions {
  std::string name{};                    ///< Of each item's job.
  Duration timeout = Duration::never();  ///< For the whole batch, counted from the call.
  TimePoint deadline = TimePoint::max();
  /// Items in the pool at once. 0: half of its capacity, or one for each thread if that is more.
  std::size_t window = 0;
  Priority priority = Priority::normal;
  std::stop_token stop_token{};  ///< Cancels the items that have not ended.
};

namespace detail {

/// A combination that submits its inputs itself: one whenever another has ended. It needs no
/// thread, so a pool whose threads all hang cannot hold it up, and no timer, since each item in the
/// pool carries the deadline.
class Batch : public Combination {
 public:
  void start(Pool& target, std::vector<Ref<Completion>> jobs, const BatchOptions& options,
             TimePoint called_at);

 protected:
  const std::string& name() const noexcept { return each_.name; }
  void report(Status outcome, const std::exception_ptr& cause) const noexcept;

 private:
  void on_input_end() noexcept final { feed(false); }
  void feed(bool is_plain) noexcept;
  void end_the_rest(Status outcome) noexcept;

  JobOptions each_;
  std::size_t size_ = 0;
  std::atomic<std::size_t> fed_{0};
};

template <class T>
class BatchOf final : public Batch {
 public:
  ~BatchOf() override {
    if (taken_ || !results_) return;
    for (const Result<T>& result : *results_) report(result.status(), result.error());
  }

  void* value() noexcept override {
    taken_ = true;
    return &results_;
  }

 private:
  void make_value(Inputs items, std::size_t /*decider*/) override {
    results_.emplace().reserve(items.size());
    for (const Ref<Completion>& item : items) results_->push_back(item->take<T>(name()));
  }

  std::optional<std::vector<Result<T>>> results_;
  bool taken_ = false;
};

TimePoint clock_of(Pool& pool) noexcept;

template <class Input, class MakeWork>
auto start_batch(Pool& pool, std::vector<Input>& inputs, MakeWork make_work,
                 const BatchOptions& options) {
  using T = WorkResult<std::invoke_result_t<MakeWork&, Input>>;
  const TimePoint called_at = clock_of(pool);
  std::vector<Ref<Completion>> jobs;
  jobs.reserve(inputs.size());
  for (auto&& input : inputs) jobs.emplace_back(make_job(make_work(std::move(input))));
  auto batch = Ref<Batch>::adopt(new BatchOf<T>);
  batch->start(pool, std::move(jobs), options, called_at);
  return Future<std::vector<Result<T>>>(std::move(batch));
}

}  // namespace detail

/// Runs each piece of work as a job of its own, and gives a future of their `Result`s, in order.
/// An owning call that never blocks: items wait their turn whatever the pool's `when_full`, and the
/// future is ready by the deadline even if some of them run on. From any thread. Throws
/// `UsageError` for a bad option.
template <Work W>
auto submit_batch(Pool& pool, std::vector<W> work, const BatchOptions& options = {}) {
  return detail::start_batch(pool, work, [](W one) { return one; }, options);
}

/// The same for `function(item)`, which may be a coroutine and is called from many threads at once.
template <class Item, class F>
  requires std::invocable<const F&, Item>
auto submit_batch(Pool& pool, std::vector<Item> items, F function,
                  const BatchOptions& options = {}) {
  auto bind = [shared = std::make_shared<const F>(std::move(function))](Item item) {
    return [shared, item = std::move(item)]() mutable { return (*shared)(std::move(item)); };
  };
  return detail::start_batch(pool, items, bind, options);
}

}  // namespace bulkhead
