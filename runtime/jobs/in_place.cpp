#include "runtime/jobs/in_place.hpp"

#include <utility>

#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {
namespace {

class InPlace final : public Executor {
 public:
  void schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept override {
    thread_local RunnableFifo pending;
    thread_local bool draining = false;
    for (Runnable* runnable : batch) {
      if (this_thread.role == Role::service) {
        reinterpret_cast<PoolCore*>(this_thread.services->first_compute_pool)
            ->callbacks.post(*runnable);
      } else {
        pending.push_back(*runnable);
      }
    }
    if (std::exchange(draining, true)) return;
    while (Runnable* runnable = pending.pop_front()) runnable->run(*runnable);
    draining = false;
  }
};

}  // namespace

ResumeTarget in_place() noexcept {
  static constinit InPlace executor;
  return {&executor, {}};
}

}  // namespace bulkhead::detail
