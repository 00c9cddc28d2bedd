#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <iterator>
#include <optional>
#include <vector>

#include "bulkhead/detail/cancel/signal.hpp"
#include "bulkhead/sleep.hpp"
#include "bulkhead/when_all.hpp"

namespace bulkhead {

struct MapOptions {
  std::size_t window = 64;  ///< Items taken from the input and not yet consumed.
};

/// The `TimedOut` or `Cancelled` of a `map_ordered` that was stopped is also one of these.
/// `rethrow_nested` throws the stop as it came out of the input, `produce` or `consume`.
class Unconsumed : public std::nested_exception {
 public:
  explicit Unconsumed(std::size_t count) noexcept : count_(count) {}

  /// The items that were taken from the input, and for which `consume` did not return.
  std::size_t count() const noexcept { return count_; }

 private:
  std::size_t count_;
};

namespace detail {

[[noreturn]] void throw_empty_window();

/// How far a `map_ordered` has come. Each member is written in a turn, or by one lane alone.
struct MapProgress {
  explicit MapProgress(std::size_t window);

  /// Throws `error`, as an `Unconsumed` too if it is the current scope's stop.
  [[noreturn]] void rethrow(const std::exception_ptr& error) const;

  std::size_t taken = 0;
  std::size_t consumed = 0;
  std::vector<std::exception_ptr> lane_errors;  ///< From the input or `produce`.
  std::exception_ptr consume_error;
};

/// Awaiting `next()` gives a std::optional, empty at the end.
template <class S>
concept AsyncSource = requires(S& source) {
  { source.next() } -> Awaitable;
};

/// Calls `function`, and awaits what it returns if that can be awaited.
template <class F, class... Args>
auto call_async(F& function, Args&&... args) {
  return as_task([&]() -> decltype(auto) { return function(std::forward<Args>(args)...); });
}

template <class Range>
class RangeSource {
  using Iterator = decltype(std::begin(std::declval<Range&>()));
  using Reference = std::iter_reference_t<Iterator>;
  // Elements that stay where they are go by reference; an input iterator's are taken out.
  static constexpr bool stable =
      std::forward_iterator<Iterator> && std::is_lvalue_reference_v<Reference>;

 public:
  using Item =
      std::conditional_t<stable, std::reference_wrapper<std::remove_reference_t<Reference>>,
                         std::iter_value_t<Iterator>>;

  explicit RangeSource(Range& range) : range_(range), at_(std::begin(range)) {}

  Task<std::optional<Item>> next() {
    if (std::exchange(started_, true)) ++at_;
    if (at_ == std::end(range_)) co_return std::nullopt;
    co_return Item(*at_);
  }

 private:
  Range& range_;
  Iterator at_;
  bool started_ = false;
};

/// Lane k of the window handles items k, k + window, and so on. Two batons go round the
/// lanes: the turn to take an item and the turn to consume one.
template <class Source, class Produce, class Consume>
class OrderedMap {
 public:
  OrderedMap(Source& source, std::size_t window, Produce& produce, Consume& consume)
      : source_(source), produce_(produce), consume_(consume), turns_(window), progress_(window) {}

  Task<> run() {
    std::vector<Task<>> lanes;
    lanes.reserve(turns_.size());
    for (std::size_t k = 0; k < turns_.size(); ++k) {
      lanes.push_back(lane(turns_[k], turns_[(k + 1) % turns_.size()], progress_.lane_errors[k]));
    }
    turns_[0].to_take.raise();
    turns_[0].to_consume.raise();
    try {
      co_await when_all(std::move(lanes));
    } catch (...) {
      progress_.rethrow(std::current_exception());
    }
  }

 private:
  struct Turns {
    Signal to_take;
    Signal to_consume;
  };

  using MaybeItem = AwaitResult<decltype(std::declval<Source&>().next())>;
  using Item = std::unwrap_reference_t<typename MaybeItem::value_type>;
  using Produced = WorkResult<decltype(call_async(std::declval<Produce&>(), std::declval<Item>()))>;

  Task<> lane(Turns& mine, Turns& next, std::exception_ptr& failure) {
    for (;;) {
      MaybeItem item;
      std::optional<Value<Produced>> produced;
      co_await mine.to_take.wait("room in the window of map_ordered");
      mine.to_take.reset();
      try {
        if (!exhausted_) item = co_await source_.next();
      } catch (...) {
        failure = std::current_exception();
      }
      exhausted_ = !item;
      if (item) ++progress_.taken;
      next.to_take.raise();
      if (!item && !failure) co_return;
      try {
        // The other lanes fill the window first, so that idle workers find many items to take.
        if (item) co_await yield();
        if constexpr (std::is_void_v<Produced>) {
          if (item) co_await call_async(produce_, static_cast<Item&&>(*item));
        } else {
          if (item) produced.emplace(co_await call_async(produce_, static_cast<Item&&>(*item)));
        }
      } catch (...) {
        failure = std::current_exception();
      }
      // A failure waits its turn too, so that all the items before it are consumed.
      try {
        co_await mine.to_consume.wait("its turn in map_ordered");
        mine.to_consume.reset();
      } catch (...) {
        if (!failure) throw;
      }
      if (failure) std::rethrow_exception(failure);
      try {
        if constexpr (std::is_void_v<Produced>) {
          co_await call_async(consume_);
        } else {
          co_await call_async(consume_, std::move(*produced));
        }
      } catch (...) {
        progress_.consume_error = std::current_exception();
        throw;
      }
      ++progress_.consumed;
      next.to_consume.raise();
    }
  }

  Source& source_;
  Produce& produce_;
  Consume& consume_;
  std::vector<Turns> turns_;
  MapProgress progress_;
  bool exhausted_ = false;
};

template <class Input, class Produce, class Consume>
Task<> run_ordered(Input input, std::size_t window, Produce produce, Consume consume) {
  if constexpr (AsyncSource<Input>) {
    OrderedMap map(input, window, produce, consume);
    co_await map.run();
  } else {
    if constexpr (requires { std::size(input); }) {
      window = std::clamp<std::size_t>(std::size(input), 1, window);
    }
    RangeSource<std::remove_reference_t<Input>> source(input);
    co_await run_ordered<decltype(source)&, Produce&, Consume&>(source, window, produce, consume);
  }
}

}  // namespace detail

/// Calls `produce(item)` for up to `window` items side by side, and `consume(result)` for one at a
/// time, in the order of the input. Either may be a coroutine. The input is a range, or an object
/// whose `next()` is awaited for a std::optional. A failure is thrown in its item's turn.
/// A stop says how many items it left taken and not consumed: see `Unconsumed`.
/// Gives a `Task`, which borrows an input that has a name. A window of 0 throws `UsageError`.
template <class Input, class Produce, class Consume>
Task<> map_ordered(Input&& input, MapOptions options, Produce produce, Consume consume) {
  if (options.window == 0) detail::throw_empty_window();
  return detail::run_ordered<Input>(std::forward<Input>(input), options.window, std::move(produce),
                                    std::move(consume));
}

}  // namespace bulkhead
