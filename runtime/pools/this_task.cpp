#include "bulkhead/this_task.hpp"

#include <algorithm>

#include "runtime/jobs/job_pool.hpp"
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

std::string_view pool_name() noexcept {
  return current_job() != nullptr ? current_job()->environment().name() : std::string_view();
}

std::string_view name() noexcept { return current_job() != nullptr ? current_job()->name() : ""; }

}  // namespace bulkhead::this_task
