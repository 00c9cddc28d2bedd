#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iterator>
#include <optional>
#include <vector>

#include "bulkhead/detail/base/rough_ticks.hpp"
#include "bulkhead/detail/parallel/ordered_window.hpp"
#include "bulkhead/detail/probes/dependencies.hpp"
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

/// What the user's code has thrown in a `map_ordered`. Each is written by one lane alone.
struct MapErrors {
  explicit MapErrors(std::size_t window);

  /// Throws `error`, as an `Unconsumed` too if it is the current scope's stop.
  [[noreturn]] void rethrow(const std::exception_ptr& error, const OrderedWindow& window) const;

  std::vector<std::exception_ptr> by_slot;  ///< From the input or `produce`.
  std::exception_ptr of_consume;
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

/// Runs as many lanes as the window has slots, since each may suspend with an item.
///
/// Which lane does what is chance, so a profile follows the items. Its points are the last take
/// (`slots_`), the last `consume` (`window_`), and each slot as it is filled or freed.
template <class Source, class Produce, class Consume>
class OrderedMap {
 public:
  OrderedMap(Source& source, std::size_t window, Produce& produce, Consume& consume)
      : source_(source),
        produce_(produce),
        consume_(consume),
        slots_(window),
        errors_(window),
        window_(window) {}

  Task<> run() {
    std::vector<Task<>> lanes;
    lanes.reserve(window_.size());
    for (std::size_t k = 0; k < window_.size(); ++k) lanes.push_back(run_lane(window_.lane(k)));
    profile_point(AtPoint::fork, &slots_);
    try {
      co_await when_all(std::move(lanes));
    } catch (...) {
      end_in_profile();
      errors_.rethrow(std::current_exception(), window_);
    }
    end_in_profile();
  }

 private:
  using MaybeItem = AwaitResult<decltype(std::declval<Source&>().next())>;
  using Item = std::unwrap_reference_t<typename MaybeItem::value_type>;
  using Produced = WorkResult<decltype(call_async(std::declval<Produce&>(), std::declval<Item>()))>;

  /// The item stays until it is consumed, since what was produced may refer to it.
  struct alignas(cache_line) alignas(MaybeItem) alignas(Value<Produced>) Slot {
    MaybeItem item;
    std::optional<Value<Produced>> produced;
  };

  void end_in_profile() noexcept {
    if (own_strand == nullptr) return;
    profile_point(AtPoint::wait_for, &slots_);
    profile_point(AtPoint::wait_for, &window_);
    for (const Slot& slot : slots_) profile_point(AtPoint::wait_for, &slot);
  }

  Task<> run_lane(OrderedWindow::Lane& lane) {
    for (;;) {
      const OrderedWindow::Next next = window_.begin_take(lane);
      if (next == OrderedWindow::Next::end) co_return;
      if (next == OrderedWindow::Next::wait) {
        co_await lane.call.wait("room in the window of map_ordered");
        lane.call.reset();
        continue;
      }
      const std::size_t index = window_.newest_slot();
      Slot& slot = slots_[index];
      std::exception_ptr& failure = errors_.by_slot[index];
      profile_point(AtPoint::begin, &slots_);
      profile_point(AtPoint::wait_for, &slot);
      try {
        slot.item = co_await source_.next();
      } catch (...) {
        failure = std::current_exception();
      }
      profile_point(AtPoint::fork, &slots_);
      window_.end_take(slot.item.has_value());
      if (!slot.item && !failure) co_return;
      try {
        if (!failure) {
          this_thread.scope->throw_if_stopped();
          auto producing = call_async(produce_, static_cast<Item&&>(*slot.item));
          if constexpr (std::is_void_v<Produced>) {
            co_await std::move(producing);
          } else {
            slot.produced.emplace(co_await std::move(producing));
          }
        }
      } catch (...) {
        failure = std::current_exception();
      }
      if (failure) {
        // It is thrown once all the items before it are consumed, or at a stop.
        window_.deliver_failure(index, lane);
        try {
          co_await lane.call.wait("its turn in map_ordered");
        } catch (...) {  // NOLINT(bugprone-empty-catch): the failure says more than the stop
        }
        std::rethrow_exception(failure);
      }
      profile_point(AtPoint::fork, &slot);
      if (window_.deliver(index)) co_await consume_delivered();
      co_await yield();  // Other jobs get their turn between items.
    }
  }

  Task<> consume_delivered() {
    // A yield puts the consumer behind its worker's other lanes, so only a long run makes one.
    constexpr std::uint64_t longest_run_ticks = 100'000;
    for (std::uint64_t since = 0;;) {
      this_thread.scope->throw_if_stopped();
      Slot& slot = slots_[window_.oldest_slot()];
      profile_point(AtPoint::begin, &slot);
      profile_point(AtPoint::wait_for, &window_);
      try {
        if constexpr (std::is_void_v<Produced>) {
          co_await call_async(consume_);
        } else {
          co_await call_async(consume_, std::move(*slot.produced));
        }
      } catch (...) {
        errors_.of_consume = std::current_exception();
        throw;
      }
      slot.produced.reset();
      slot.item.reset();
      profile_point(AtPoint::fork, &slot);
      profile_point(AtPoint::fork, &window_);
      if (!window_.release_oldest()) co_return;
      const std::uint64_t now = rough_ticks();
      if (since == 0) since = now;
      if (now - since < longest_run_ticks) continue;
      co_await yield();
      since = 0;
    }
  }

  Source& source_;
  Produce& produce_;
  Consume& consume_;
  std::vector<Slot> slots_;
  MapErrors errors_;
  OrderedWindow window_;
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
