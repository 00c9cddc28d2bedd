#pragma once

#include "bulkhead/detail/compiler.hpp"

namespace bulkhead::detail {

/// The library's way to the private parts of its public types.
struct Access {
  // Task
  [[gnu::always_inline]] static auto handle(const auto& task) { return task.handle(); }
  [[gnu::always_inline]] static const auto& error(const auto& task) noexcept {
    return task.error();
  }
  [[gnu::always_inline]] static auto take(auto& task) { return task.take(); }

  // Future
  static auto& state(const auto& future) { return future.state(); }
  static auto release(auto& future) { return future.release(); }

  // Pools
  static auto& core(const auto& pool) noexcept { return pool.core(); }
  static auto& managed(const auto& pool) noexcept { return pool.managed(); }
  static auto await_job(auto& pool, auto& job, const auto& options) {
    return pool.await_job(job, options);
  }

  // Context
  static auto* values(const auto& context) noexcept { return context.values(); }
};

}  // namespace bulkhead::detail
