#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/parallel/accumulator.hpp"
#include "bulkhead/detail/scheduler/grain.hpp"
#include "bulkhead/join.hpp"

namespace bulkhead {

/// Asks `parallel_reduce` for the same grouping, and so the same floating-point result, on every
/// run and with any number of workers.
inline constexpr struct Deterministic {
} deterministic;

namespace detail {

/// Halves a range down to its grain, and combines the chunks' values in order.
template <class Grain, class Index, class Chunk, class Combine>
class Loop {
  using T = CallValue<Chunk&, Index, Index>;
  using Unsigned = std::make_unsigned_t<Index>;

 public:
  Loop(const Chunk& chunk, const Combine& combine) : chunk_(chunk), combine_(combine) {}

  T run(Index first, Index last) {
    const Grain grain(length(first, last), worker_count());
    fresh_grain_ = &grain;
    Grain own = grain;
    std::optional<T> value = split(first, last, own);
    if (error_) std::rethrow_exception(error_);
    return std::move(*value);
  }

 private:
  static std::size_t length(Index first, Index last) noexcept {
    return static_cast<Unsigned>(static_cast<Unsigned>(last) - static_cast<Unsigned>(first));
  }

  /// Empty once the loop has failed. Exceptions stop here, so that they do not unwind each level.
  std::optional<T> split(Index first, Index last, Grain& grain) noexcept {
    try {
      if (failed_.load(relaxed)) return std::nullopt;
      const std::size_t count = length(first, last);
      WorkQueues* forker = this_thread.queues;
      if (grain.fits(count, forker != nullptr && forker->forks.empty())) {
        this_thread.scope->throw_if_stopped();
        std::optional<T> value(call(chunk_, first, last));
        grain.ran(count);
        return value;
      }
      const auto middle = static_cast<Index>(static_cast<Unsigned>(first) + count / 2);
      auto left = [&] { return split(first, middle, grain); };
      auto right = [this, middle, last, forker, &grain] {
        if (this_thread.queues == forker) return split(middle, last, grain);
        Grain own = fresh_grain_->fresh();
        return split(middle, last, own);
      };
      auto [low, high] = fork_and_join(forker, left, right);
      if (low && high) return combine_(std::move(*low), std::move(*high));
    } catch (...) {
      fail();
    }
    return std::nullopt;
  }

  [[gnu::noinline, gnu::cold]] void fail() noexcept {
    if (failed_.exchange(true, relaxed)) {
      report_unobserved(std::current_exception());
    } else {
      error_ = std::current_exception();
    }
  }

  // On a line of its own: thieves read it while the caller's stack changes.
  alignas(cache_line) std::atomic<bool> failed_{false};
  Chunk chunk_;
  Combine combine_;
  const Grain* fresh_grain_ = nullptr;
  std::exception_ptr error_;
};

template <class Index>
struct Bounds {
  Index first;
  Index last;
};

/// A loop's bounds in one type, with their order kept even if only one of them is signed.
template <class First, class Last, class Index = std::common_type_t<First, Last>>
Bounds<Index> bounds_of(First first, Last last) {
  if (std::cmp_less_equal(+last, +first)) return {};
  if (std::is_unsigned_v<Index> && std::cmp_less(+first, 0)) {
    throw UsageError("a loop starts below zero, but its end is unsigned: make both bounds signed");
  }
  return {static_cast<Index>(first), static_cast<Index>(last)};
}

template <class Grain, class Index, class Chunk, class Combine>
auto run_loop(const char* name, Bounds<Index> bounds, Chunk chunk, Combine combine) {
  auto run = [&] {
    return Loop<Grain, Index, Chunk, Combine>(chunk, combine).run(bounds.first, bounds.last);
  };
  return where_forks_work(name, run);
}

template <class Grain, class Index, class Identity, class Map, class Combine>
auto reduce(Bounds<Index> bounds, Identity given, Map& map, Combine& combine) {
  using T = Accumulator<Index, Identity, Map, Combine>;
  const auto identity = static_cast<T>(std::move(given));
  auto chunk = [&](Index begin, Index end) {
    return detail::reduce_chunk(begin, end, identity, map, combine);
  };
  auto merge = [&](T&& low, T&& high) -> T { return combine(std::move(low), std::move(high)); };
  return run_loop<Grain>("parallel_reduce", bounds, chunk, merge);
}

}  // namespace detail

/// Calls `body(i)` for each i in [first, last), or `body(begin, end)` for chunks that cover it.
/// A failure or a stop ends the loop between chunks, and is thrown once all chunks have returned.
/// Several workers call `body` at once. Outside any job it is a `UsageError`.
template <std::integral First, std::integral Last, class Body>
void parallel_for(First first, Last last, Body&& body) {
  using Index = std::common_type_t<First, Last>;
  static_assert(std::invocable<Body&, Index> || std::invocable<Body&, Index, Index>,
                "the body of parallel_for takes (index) or (begin, end)");
  auto chunk = [&](Index begin, Index end) {
    if constexpr (std::invocable<Body&, Index>) {
      for (Index i = begin; i != end; ++i) body(i);
    } else if constexpr (std::invocable<Body&, Index, Index>) {
      if (begin != end) body(begin, end);
    }
  };
  auto nothing = [](std::monostate, std::monostate) { return std::monostate{}; };
  detail::run_loop<detail::AdaptiveGrain>("parallel_for", detail::bounds_of(first, last), chunk,
                                          nothing);
}

/// Combines `map(i)` for each i in [first, last), or `map(begin, end)` for chunks, in order.
/// `combine` must be associative, with `identity` as its neutral value; it need not commute.
/// The sum has the type that `combine` returns, so an identity of `0` serves for doubles too. It
/// throws, and may be called, as `parallel_for`.
template <std::integral First, std::integral Last, class T, class Map, class Combine>
auto parallel_reduce(First first, Last last, T identity, Map&& map, Combine&& combine) {
  return detail::reduce<detail::AdaptiveGrain>(detail::bounds_of(first, last), std::move(identity),
                                               map, combine);
}

/// The same, grouped by the length of the loop alone.
template <std::integral First, std::integral Last, class T, class Map, class Combine>
auto parallel_reduce(Deterministic, First first, Last last, T identity, Map&& map,
                     Combine&& combine) {
  return detail::reduce<detail::FixedGrain>(detail::bounds_of(first, last), std::move(identity),
                                            map, combine);
}

}  // namespace bulkhead
