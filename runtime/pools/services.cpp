#include "runtime/pools/services.hpp"

#include <pthread.h>

#include <cstdio>
#include <string>

#include "bulkhead/detail/scope.hpp"
#include "runtime/pools/settings.hpp"
#include "runtime/pools/validate.hpp"
#include "runtime/text.hpp"
#include "runtime/topology/replan.hpp"

namespace bulkhead::detail {
namespace {

// Enough that a few callbacks that block do not hold up the rest.
constexpr Crew::Limits courier_limits{.min = 1, .max = 16};

constexpr std::size_t most_changes_kept = 1000;

Plan plan_for(const Config& config) {
  validate(config);
  return make_plan(config.machine ? *config.machine : Machine::detect(), config);
}

void log_to_standard_error(std::string_view line) noexcept {
  std::fprintf(stderr, "bulkhead: %.*s\n", static_cast<int>(line.size()), line.data());
}

}  // namespace

Services::Services(Config config)
    : forks_at_start_(forks_seen.load(relaxed)),
      on_error_(config.on_error),
      log_(config.log),
      config_(std::move(config)),
      plan_(plan_for(config_)),
      placer(plan_.machine, config_.strict),
      courier_(placer, {.pool = "bh-courier", .where = plan_.service, .nice = {}}, courier_limits,
               {.on_start = [this] { adopt_thread(Role::courier); },
                .serve = [](Runnable& runnable) { runnable.run(runnable); }}),
      timers(placer, plan_.service, config_.clock, [this] { adopt_thread(Role::service); }) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { forks_seen.fetch_add(1, relaxed); });
  for (const Machine::Node& node : plan_.machine.nodes) node_ids.push_back(node.id);
  courier_.ensure(courier_limits.min);
}

void Services::adopt_thread(Role role) noexcept {
  this_thread.role = role;
  this_thread.services = this;
}

void Services::send_by_courier(Runnable& runnable) noexcept {
  if (!courier_.post(runnable)) runnable.run(runnable);
}

void Services::run_user_code(Runnable& runnable) noexcept {
  if (this_thread.role == Role::service) return send_by_courier(runnable);
  runnable.run(runnable);
}

void Services::log(std::string_view line) const noexcept {
  try {
    if (log_ && !stopped_.load()) return log_(line);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the line must not be lost with the sink
  }
  log_to_standard_error(line);
}

void Services::report(const ErrorReport& report, const ContextValues* context) const noexcept {
  Scope scope;
  scope.context = context;
  const InScope entered(&scope);
  try {
    if (on_error_ && !stopped_.load()) return on_error_(report);
  } catch (...) {
    log("on_error threw while handling the error below");
  }
  try {
    log("pool " + in_quotes(report.pool) + ", " + job_label(report.job) + ' ' +
        std::string(to_string(report.status)) + ": " + printable(message_of(report.error)));
  } catch (const std::bad_alloc&) {
    log("a job failed, and there is no memory to say which");
  }
}

Config Services::config() const {
  require_own_process();
  const std::lock_guard locked(settings_lock_);
  return config_;
}

Plan Services::plan() const {
  require_own_process();
  const std::lock_guard locked(settings_lock_);
  Plan plan = plan_;
  for (std::string& refusal : placer.refusals()) plan.refusals.push_back(std::move(refusal));
  return plan;
}

std::pair<Config, Plan> Services::config_and_plan() const {
  require_own_process();
  const std::lock_guard locked(settings_lock_);
  return {config_, plan_};
}

std::vector<Change> Services::changes() const {
  require_own_process();
  const std::lock_guard locked(settings_lock_);
  return {changes_.begin(), changes_.end()};
}

void Services::reconfigure(
    std::string_view name, const std::function<void(Config&)>& edit,
    const std::function<std::vector<Setting>(Config&, const PoolPlan&)>& list,
    const std::function<void(const PoolPlan&)>& apply, const PoolPlan* place) {
  require_own_process();
  Config config;  // Ends up with the old hooks, whose destructors must run outside the lock.
  std::unique_lock locked(settings_lock_);
  config = config_;
  edit(config);
  validate(config);
  Plan plan = place != nullptr ? plan_ : replan(plan_, config, name);
  if (place != nullptr) *std::ranges::find(plan.pools, name, &PoolPlan::name) = *place;
  std::list<Change> changes =
      changes_between(name, list(config_, plan_.pool(name)), list(config, plan.pool(name)));
  std::string line;
  for (const Change& change : changes) {
    line += line.empty() ? "pool " + in_quotes(name) + " changed " : ", ";
    line += change.key + " from " + change.before + " to " + change.after;
  }

  apply(plan.pool(name));
  std::swap(config_, config);
  plan_ = std::move(plan);
  changes_.splice(changes_.end(), changes);
  while (changes_.size() > most_changes_kept) changes_.pop_front();
  locked.unlock();
  if (!line.empty()) log(line);
}

void Services::require_own_process() const {
  if (!in_own_process()) [[unlikely]] {
    throw UsageError("this Runtime belongs to the parent process: make a new one after fork()");
  }
}

void Services::stop() noexcept {
  timers.stop();
  courier_.stop();
  drop_callbacks();
}

}  // namespace bulkhead::detail
