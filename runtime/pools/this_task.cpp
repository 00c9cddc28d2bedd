#include "bulkhead/this_task.hpp"

#include <algorithm>

#include "runtime/pools/compute_pool.hpp"
#include "runtime/topology/pages.hpp"

namespace bulkhead::this_task {

using detail::current_job;
using detail::this_thread;

std::stop_token stop_token() {
  return current_job() != nullptr ? this_thread.scope->stop_token() : std::stop_token();
}

TimePoint now() noexcept {
  const detail::Job* job = current_job();
  return job != nullptr ? job->environment().timers().now() : std::chrono::steady_clock::now();
}

int node() noexcept {
  if (this_thread.role == detail::Role::compute) {
    return this_thread.services->node_ids[this_thread.target.affinity.node];
  }
  return std::max(detail::current_node(), 0);
}

namespace {

const detail::Worker& own_worker(const char* call) {
  if (detail::Worker::own == nullptr) {
    throw UsageError(std::string(call) +
                     " is for a compute pool's threads: call it in a job of that pool, or inside "
                     "CpuPool::enter");
  }
  return *detail::Worker::own;
}

}  // namespace

std::size_t worker_index() { return own_worker("worker_index").index(); }

std::size_t worker_count() {
  if (const auto* pool = detail::ComputePool::for_blocking_job())
    return pool->scheduler().index_count();
  const detail::Job* job = detail::Worker::own == nullptr ? current_job() : nullptr;
  if (const auto* pool = job != nullptr ? dynamic_cast<detail::ComputePool*>(job->pool) : nullptr) {
    return pool->scheduler().index_count();
  }
  return own_worker("worker_count").scheduler().index_count();
}

std::string_view pool_name() noexcept {
  return current_job() != nullptr ? current_job()->environment().name() : std::string_view();
}

std::string_view name() noexcept { return current_job() != nullptr ? current_job()->name() : ""; }

}  // namespace bulkhead::this_task
