#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <utility>

#include "bulkhead/bench/body.hpp"

namespace bulkhead::detail {

/// One thread's part of a batch.
using ThreadLoop = std::function<void(std::size_t thread, std::size_t calls)>;

/// A body that runs `loop` on all of `threads` at once.
bench::Body body_on_threads(std::size_t threads, ThreadLoop loop);

}  // namespace bulkhead::detail

namespace bulkhead::bench {

/// Calls `body()` or `body(thread)` back to back on each of `threads` threads, of which number 0 is
/// the one that measures. A batch is timed from their common start until the last has finished.
/// They share `body`, and live as long as the result does. What one throws reaches the caller of
/// the measurement once the others have finished, so none may wait for it. Throws `UsageError`
/// unless there are 1 to 8,192 threads.
template <class F>
  requires std::invocable<const F&> || std::invocable<const F&, std::size_t>
Body on_threads(std::size_t threads, F body) {
  return detail::body_on_threads(
      threads, [body = std::move(body)]([[maybe_unused]] std::size_t thread, std::size_t calls) {
        if constexpr (std::invocable<const F&, std::size_t>) {
          const auto numbered = [&body, thread]() -> decltype(auto) { return body(thread); };
          detail::repeat(numbered, calls);
        } else {
          detail::repeat(body, calls);
        }
      });
}

}  // namespace bulkhead::bench
