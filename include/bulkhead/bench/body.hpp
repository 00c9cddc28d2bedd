#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "bulkhead/bench/keep.hpp"
#include "bulkhead/bench/ticks.hpp"
#include "bulkhead/duration.hpp"

namespace bulkhead::detail {

/// What a body has added to one of its counters in one batch.
struct CounterTotal {
  std::string name;
  bool is_rate;
  double amount;
};

}  // namespace bulkhead::detail

namespace bulkhead::bench {

/// Given to a body that asks for it. Use it on the thread that called the body.
class Call {
 public:
  /// Stops the clocks, until `resume` or the next call of the body.
  [[gnu::always_inline]] void pause() {
    const std::uint64_t now = detail::fenced_ticks();
    if (std::exchange(running_, false)) on_pause(static_cast<std::int64_t>(now - resumed_at_));
  }

  /// Starts the clocks again. Does nothing if they run.
  [[gnu::always_inline]] void resume() {
    if (std::exchange(running_, true)) return;
    on_resume();
    resumed_at_ = detail::fenced_ticks();
  }

  /// Manual timing: this call took `time`, whatever the clocks say. Throws `UsageError` if it is
  /// negative.
  virtual void set_time(Duration time) = 0;
  /// Adds to a counter, which is reported as a mean per call. It takes a few cycles, which are
  /// timed. The measurement throws `UsageError` unless `amount` is finite.
  [[gnu::always_inline]] void count(std::string_view name, double amount = 1) {
    add(name, false, amount);
  }
  /// As `count`, for a counter that is reported per second of wall time.
  [[gnu::always_inline]] void count_rate(std::string_view name, double amount = 1) {
    add(name, true, amount);
  }

 protected:
  ~Call() = default;
  /// The totals since the last time.
  std::vector<detail::CounterTotal> take_counters() { return std::exchange(counters_, {}); }

 private:
  // Stopping the clocks would disturb a small body far more than this search does.
  [[gnu::always_inline]] void add(std::string_view name, bool is_rate, double amount) {
    for (detail::CounterTotal& counter : counters_) {
      if (counter.is_rate == is_rate && std::string_view(counter.name) == name) [[likely]] {
        counter.amount += amount;
        return;
      }
    }
    add_counter(name, is_rate, amount);
  }
  void add_counter(std::string_view name, bool is_rate, double amount);

  // The timer is read inline, inside these two. A call between the reads would overlap with the
  // body, and subtracting its cost would then make the body look cheaper than it is.
  virtual void on_resume() = 0;
  virtual void on_pause(std::int64_t ticks) = 0;

  std::uint64_t resumed_at_ = 0;
  bool running_ = false;
  std::vector<detail::CounterTotal> counters_;
};

}  // namespace bulkhead::bench

namespace bulkhead::detail {

template <class F, class... Args>
[[gnu::always_inline]] inline void call_and_keep(F& function, Args&... args) {
  if constexpr (std::is_void_v<decltype(function(args...))>) {
    function(args...);
    bench::clobber();
  } else {
    bench::keep(function(args...));
  }
}

// The loop's own cost cannot be subtracted, because it hides in the shadow of some bodies and not
// of others. Unrolling makes it too small to matter.
template <class F>
[[gnu::always_inline]] inline void repeat(F& function, std::size_t calls) {
  for (std::size_t left = calls / 8; left != 0; --left) {
    call_and_keep(function), call_and_keep(function), call_and_keep(function);
    call_and_keep(function), call_and_keep(function), call_and_keep(function);
    call_and_keep(function), call_and_keep(function);
  }
  for (std::size_t left = calls % 8; left != 0; --left) call_and_keep(function);
}

}  // namespace bulkhead::detail

namespace bulkhead::bench {

/// The code to time: a callable that takes nothing, or a `Call&`. What it returns is kept.
/// A Body owns its callable, and copies of a Body share it.
class Body {
 public:
  template <std::invocable F>
  Body(F function)
      : Body(from_loop([function = std::move(function)](Call& call, std::size_t calls) mutable {
          call.resume();
          detail::repeat(function, calls);
          call.pause();
        })) {}

  template <std::invocable<Call&> F>
    requires(!std::invocable<F>)
  Body(F function)
      : Body(from_loop([function = std::move(function)](Call& call, std::size_t calls) mutable {
          // The timer is read between calls only if the body pauses.
          for (; calls != 0; --calls) {
            call.resume();
            detail::call_and_keep(function, call);
          }
          call.pause();
        })) {}

  /// For a loop of your own. `loop(call, calls)` starts paused and does the work `calls` times, on
  /// each of `threads` threads.
  template <std::invocable<Call&, std::size_t> Loop>
  static Body from_loop(Loop loop, std::size_t threads = 1) {
    const Runner run = [](void* self, Call& call, std::size_t calls) {
      (*static_cast<Loop*>(self))(call, calls);
    };
    return {std::make_shared<Loop>(std::move(loop)), run, threads};
  }

  /// How many threads make each call.
  std::size_t threads() const { return threads_; }

  /// For the harness: does the work `calls` times. Passes on what the callable throws.
  void run(Call& call, std::size_t calls) const { run_(loop_.get(), call, calls); }

 private:
  using Runner = void (*)(void*, Call&, std::size_t);
  Body(std::shared_ptr<void> loop, Runner run, std::size_t threads)
      : loop_(std::move(loop)), run_(run), threads_(threads) {}

  std::shared_ptr<void> loop_;
  Runner run_;
  std::size_t threads_;
};

/// Runs `setup` before each call of `body`, outside the timed part. If `setup` returns an input,
/// `body` gets a reference to it, and its destructor is not timed either.
template <std::invocable Setup, class F>
Body with_setup(Setup setup, F body) {
  return Body::from_loop(
      [setup = std::move(setup), body = std::move(body)](Call& call, std::size_t calls) mutable {
        const auto timed = [&](auto&... input) {
          (keep(input), ...);
          call.resume();
          detail::call_and_keep(body, input...);
          (keep(input), ...);
          call.pause();
        };
        for (; calls != 0; --calls) {
          if constexpr (std::is_void_v<decltype(setup())>) {
            setup();
            timed();
          } else {
            auto&& input = setup();
            timed(input);
          }
        }
      });
}

/// Times `value = step(value)`. Each call waits for the one before, so the result is a latency
/// rather than a throughput; and `value` stays in a register, which a captured variable cannot.
template <class T, std::invocable<T&> Step>
Body chain(T first, Step step) {
  return Body::from_loop(
      [last = std::move(first), step = std::move(step)](Call& call, std::size_t calls) mutable {
        call.resume();
        T value = std::move(last);
        auto link = [&] {
          value = step(value);
          keep(value);
        };
        detail::repeat(link, calls);
        last = std::move(value);
        call.pause();
      });
}

}  // namespace bulkhead::bench
