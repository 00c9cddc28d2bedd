#pragma once

#include <type_traits>

#include "bulkhead/detail/base/compiler.hpp"

namespace bulkhead::detail {

struct NativeAwaitable;

/// The library's way to the private parts of its public types.
struct Access {
  // Task
  [[gnu::always_inline]] static auto handle(const auto& task) { return task.handle(); }
  [[gnu::always_inline]] static const auto& error(const auto& task) noexcept {
    return task.error();
  }
  [[gnu::always_inline]] static auto take(auto& task) { return task.take(); }
  /// Also for a wait that has ended, and that can fail only by a stop. Null after a success.
  [[gnu::always_inline]] static auto take_error(auto& task) noexcept { return task.take_error(); }
  static bool has_ended(const auto& task) noexcept { return task.has_ended(); }

  /// For `kind_of`.
  template <class W, class Kind>
  static Kind kind_or(const W& work, Kind otherwise) noexcept {
    if constexpr (requires { work.task_kind(); }) {
      return work.task_kind();
    } else {
      return otherwise;
    }
  }

  /// Whether work is one of the library's own operations: IO, or a wait for a channel, a semaphore
  /// or their kin. Each runs none of the user's code, and ends soon after a stop.
  template <class W>
  static bool is_operation(const W& work) noexcept {
    if constexpr (requires {
                    requires std::is_base_of_v<NativeAwaitable, W>;
                    work.is_operation();
                  }) {
      return work.is_operation();
    } else {
      return false;
    }
  }

  // Future
  static auto& state(const auto& future) { return future.state(); }
  static auto release(auto& future) { return future.release(); }

  // Pools and files
  static auto& core(const auto& pool) noexcept { return pool.core(); }
  static auto& job_pool(const auto& pool) noexcept { return pool.job_pool(); }
  static auto& managed(const auto& pool) noexcept { return pool.managed(); }
  static void submit_awaited(auto& pool, auto& job, const auto& options) {
    pool.submit_awaited(job, options);
  }

  // Context
  static auto* values(const auto& context) noexcept { return context.values(); }
};

}  // namespace bulkhead::detail
