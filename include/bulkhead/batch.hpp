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

/// Submits an item whenever another has ended. It needs no thread, so a pool whose threads all hang
/// cannot hold it up, and no timer, since each item carries the deadline.
class Batch : public Completion {
 public:
  void start(Pool& target, std::vector<Ref<Job>> jobs, const BatchOptions& options);

  std::string_view origin() const noexcept final { return name_; }
  void stop(Status reason) noexcept final;
  Ref<Completion> input(std::size_t index) noexcept final;

 protected:
  struct Item : Callback {
    Batch* batch = nullptr;
    Ref<Job> job;
  };

  /// Takes the outcomes, once all are in.
  virtual void gather() = 0;
  void report(Status outcome, const std::exception_ptr& cause) const noexcept;

  std::vector<Item> items_;

 private:
  static void on_item_end(Runnable& runnable) noexcept;
  void feed() noexcept;
  void count_down() noexcept;

  std::string name_;
  bool accepted_ = false;
  std::atomic<std::size_t> fed_{0};
  std::atomic<std::size_t> unfinished_{0};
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
  void gather() override {
    results_.emplace().reserve(items_.size());
    for (const Item& item : items_) results_->push_back(item.job->template take<T>());
  }

  std::optional<std::vector<Result<T>>> results_;
  bool taken_ = false;
};

template <class Input, class MakeWork>
auto start_batch(Pool& pool, std::vector<Input>& inputs, MakeWork make_work,
                 const BatchOptions& options) {
  using T = WorkResult<std::invoke_result_t<MakeWork&, Input>>;
  std::vector<Ref<Job>> jobs;
  jobs.reserve(inputs.size());
  for (auto&& input : inputs) jobs.push_back(make_job(make_work(std::move(input))));
  auto batch = Ref<Batch>::adopt(new BatchOf<T>);
  batch->start(pool, std::move(jobs), options);
  return Future<std::vector<Result<T>>>(std::move(batch));
}

}  // namespace detail

/// Runs each piece of work as a job of its own, and gives a future of their `Result`s, in order.
/// An owning call that never blocks: items wait their turn whatever the pool's `when_full`, and the
/// future is ready by the deadline even if some of them run on.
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
