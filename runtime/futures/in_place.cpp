#include "runtime/futures/in_place.hpp"

#include <utility>

#include "runtime/pools/services.hpp"

namespace bulkhead::detail {
namespace {

class InPlace final : public Executor {
 public:
  void schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept override {
    thread_local RunnableFifo pending;
    thread_local bool draining = false;
    for (Runnable* runnable : batch) {
      if (this_thread.role == Role::service) {
        this_thread.services->send_by_courier(*runnable);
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

Home in_place() noexcept {
  static constinit InPlace executor;
  return {&executor, {}};
}

}  // namespace bulkhead::detail
