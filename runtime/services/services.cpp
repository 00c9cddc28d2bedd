#include "runtime/services/services.hpp"

namespace bulkhead::detail {

Services::Services(const Config& config, const Plan& plan)
    : reporter(config),
      placer(plan.machine, config.strict),
      callback_threads(placer, plan.service, [this] { adopt_thread(Role::callback); }),
      timers(placer, plan.service, config.clock, [this] { adopt_thread(Role::service); }) {
  for (const Machine::Node& node : plan.machine.nodes) node_ids.push_back(node.id);
}

void Services::adopt_thread(Role role) noexcept {
  this_thread.role = role;
  this_thread.services = this;
}

void Services::stop() noexcept {
  timers.stop();
  callback_threads.stop();
  reporter.drop_callbacks();
}

}  // namespace bulkhead::detail
