#include "bulkhead/runtime.hpp"

#include <algorithm>
#include <deque>
#include <sstream>

#include "io/io_core.hpp"
#include "runtime/base/text.hpp"
#include "runtime/jobs/default_pool.hpp"
#include "runtime/observation/debug_view.hpp"
#include "runtime/observation/dump.hpp"
#include "runtime/observation/start.hpp"
#include "runtime/observation/watchdog.hpp"
#include "runtime/pools/compute_pool.hpp"
#include "runtime/pools/elastic_pool.hpp"
#include "runtime/pools/shutdown.hpp"
#include "runtime/reconfigure.hpp"
#include "runtime/topology/replan.hpp"

namespace bulkhead {
namespace {

template <class Face>
Face& find_pool(std::deque<Face>& pools, std::string_view name, const std::string& kind) {
  std::string names;
  for (Face& pool : pools) {
    if (name.empty() || pool.name() == name) return pool;
    names += (names.empty() ? "" : ", ") + detail::in_quotes(pool.name());
  }
  if (pools.empty()) throw UsageError("this runtime has no pool in Config::" + kind + ": add one");
  throw UsageError("no pool in Config::" + kind + " is named " + detail::in_quotes(name) +
                   ": choose from " + names);
}

}  // namespace

struct Runtime::Parts {
  explicit Parts(Config config) : on_terminated(config.on_terminated) {
    settings = std::make_shared<detail::SettingsStore>(config);
    const Plan plan = settings->plan();
    services = std::make_shared<detail::Services>(config, plan);
    add<detail::ComputePool>(cpu, config.cpu, plan);
    add<detail::ElasticPool>(blocking, config.blocking, plan);
    add<detail::IoCore>(io, config.io, plan);  // Last, so that jobs are cancelled before their IO.
    if (!cpu.empty()) services->first_compute_pool = &detail::Access::job_pool(cpu.front());
    if (!cpu.empty() || !blocking.empty()) {
      detail::offer_default_pool(
          std::static_pointer_cast<detail::PoolCore>(all.front()->shared_from_this()));
    }
    awaited = all;
    debug_view.emplace(all);
    watchdog.emplace(*services, *settings, all, config.watch);
    services->placer.wait_for_starts();
    if (const std::string advice = detail::advice_on_mask(plan.machine, config); !advice.empty()) {
      services->reporter.log(advice);
    }
    if (config.watch.log_start) log_start();
  }

  const detail::SettingsStore& own_settings() const {
    services->process.require_current();
    return *settings;
  }

  Plan plan() const {
    Plan plan = own_settings().plan();
    for (std::string& refusal : services->placer.refusals()) {
      plan.refusals.push_back(std::move(refusal));
    }
    return plan;
  }

  void log_start() const {
    std::string line = "started";
    for (const detail::ManagedPool* pool : all) {
      const PoolMetrics metrics = pool->metrics();
      constexpr std::array kinds{"compute", "IO", "blocking"};
      line += (pool == all.front() ? " " : "; ") +
              std::string(kinds.at(static_cast<std::size_t>(metrics.kind))) + " pool " +
              detail::in_quotes(metrics.name) + " (threads " + std::to_string(metrics.max_threads) +
              ", capacity " + std::to_string(metrics.capacity) + ')';
    }
    for (const std::string& refusal : plan().refusals) line += "; " + refusal;
    services->reporter.log(line);
  }

  template <class Core, class Face, class PoolConfig>
  void add(std::deque<Face>& faces, const std::vector<PoolConfig>& configs, const Plan& plan) {
    const detail::RuntimeParts parts{services, settings};
    for (const PoolConfig& config : configs) {
      if constexpr (std::is_base_of_v<detail::JobPool, Core>) {
        faces.emplace_back(detail::JobPool::make<Core>(parts, config, plan));
      } else {
        faces.emplace_back(std::make_shared<Core>(parts, config, plan));
      }
      all.push_back(&detail::Access::managed(faces.back()));
    }
  }

  void terminate() noexcept {
    if (!terminated.exchange(true) && on_terminated) {
      call_hook(services->reporter, "", "on_terminated", on_terminated);
    }
  }

  void log_running(std::string_view prefix) const noexcept try {
    constexpr std::size_t most_named = 8;
    const std::vector<RunningJob> jobs = detail::running_in(all);
    std::uint64_t queued = 0;
    for (const detail::ManagedPool* pool : all) queued += pool->stats().queued;
    std::ostringstream line;
    if (jobs.empty() && queued == 0) {
      line << prefix << " IO, a callback or a job that is about to begin";
    } else {
      line << prefix << ' ' << jobs.size() << " running and " << queued << " queued jobs";
    }
    for (std::size_t i = 0; i < std::min(jobs.size(), most_named); ++i) line << "; " << jobs[i];
    services->reporter.log(line.str());
  } catch (const std::bad_alloc&) {
    services->reporter.log("~Runtime has unfinished jobs, and there is no memory to name them");
  }

  /// False if the threads must be left running.
  bool wind_down(bool unwinding) noexcept {
    if (!services->process.is_current()) return false;
    services->draining.store(true);
    detail::begin_drain(all);
    const detail::Job* job = detail::current_job();
    if (detail::this_thread.services == services.get() ||
        (job != nullptr && &job->environment().services() == services.get())) {
      log_running("a runtime was destroyed by its own thread, and stays allocated for");
      return false;
    }
    if (unwinding) detail::cancel_all(all);
    for (detail::ManagedPool* pool : all) pool->collect_unstarted();  // Each reports its drop.
    // Shutdown has already said of these that they would not stop.
    const auto stuck = std::ranges::partition(
        awaited, [](const detail::ManagedPool* pool) { return !pool->has_stuck_jobs; });
    const detail::Pools others(awaited.begin(), stuck.begin());
    for (auto patience = std::chrono::seconds(1);
         !detail::ManagedPool::wait_idle(others, TimePoint::clock::now() + patience);
         patience *= 2) {
      log_running("~Runtime is waiting for");
    }
    if (!std::ranges::all_of(stuck, &detail::ManagedPool::is_idle)) {
      log_running("a runtime stays allocated for");
      for (detail::ManagedPool* pool : others) {
        if (pool->kind() != PoolKind::io) detail::stop_idle({&pool, 1});
      }
      return false;
    }
    watchdog->stop();
    detail::stop_idle(all);
    terminate();
    services->stop();
    return true;
  }

  std::shared_ptr<detail::SettingsStore> settings;
  std::shared_ptr<detail::Services> services;
  std::deque<CpuPool> cpu;
  std::deque<IoPool> io;
  std::deque<BlockingPool> blocking;
  std::vector<detail::ManagedPool*> all;
  std::vector<detail::ManagedPool*> awaited;  // A copy for the destructor, which cannot allocate.
  std::optional<detail::DebugView> debug_view;
  std::optional<detail::Watchdog> watchdog;
  const TimePoint started = TimePoint::clock::now();
  std::function<void()> on_terminated;
  std::atomic<bool> terminated{false};
  int exceptions_at_start = std::uncaught_exceptions();
  Parts* next_left_behind = nullptr;
};

Runtime::Runtime() : Runtime(Config{}) {}
Runtime::Runtime(Config config) : parts_(std::make_unique<Parts>(std::move(config))) {}

Runtime::~Runtime() {
  Parts& parts = *parts_;
  const bool has_ended = parts.wind_down(std::uncaught_exceptions() > parts.exceptions_at_start);
  if (parts.services->process.is_current()) parts.services->probes.profiler.abandon();
  if (has_ended) return;
  if (parts.services->process.is_current()) parts.watchdog->stop();
  parts.services->reporter.drop_callbacks();
  // Kept reachable, so that a leak checker sees it is left on purpose.
  static constinit std::atomic<Parts*> left_behind{nullptr};
  parts.next_left_behind = left_behind.exchange(parts_.release());
}

CpuPool& Runtime::cpu(std::string_view name) { return find_pool(parts_->cpu, name, "cpu"); }

IoPool& Runtime::io(std::string_view name) { return find_pool(parts_->io, name, "io"); }

BlockingPool& Runtime::blocking(std::string_view name) {
  return find_pool(parts_->blocking, name, "blocking");
}

Plan Runtime::plan() const { return parts_->plan(); }

Config Runtime::config() const { return parts_->own_settings().config(); }

void Runtime::reconfigure(const Config& config) {
  parts_->services->process.require_current();
  const std::lock_guard one_at_a_time(parts_->settings->changing_all);
  detail::reconfigure_all(*this, config);
}

std::vector<Change> Runtime::changes() const { return parts_->own_settings().changes(); }

Metrics Runtime::metrics() const {
  parts_->services->process.require_current();
  Metrics metrics{TimePoint::clock::now() - parts_->started, {}};
  metrics.pools.reserve(parts_->all.size());
  for (const PoolKind kind : {PoolKind::cpu, PoolKind::io, PoolKind::blocking}) {
    for (std::size_t i = 0; i < parts_->all.size(); ++i) {
      if (parts_->all[i]->kind() == kind) metrics.pools.push_back(parts_->watchdog->metrics_of(i));
    }
  }
  return metrics;
}

const PoolMetrics& Metrics::pool(std::string_view name) const {
  const auto found = std::ranges::find(pools, name, &PoolMetrics::name);
  if (found == pools.end()) throw UsageError("no pool is named " + detail::in_quotes(name));
  return *found;
}

Dump Runtime::dump() const {
  parts_->services->process.require_current();
  return detail::take_dump(*parts_->services, parts_->all);
}

void Runtime::start_trace(std::size_t events_per_thread) {
  parts_->services->process.require_current();
  detail::start_trace(*parts_->services, parts_->all, events_per_thread);
}

void Runtime::stop_trace(std::ostream& out) {
  parts_->services->process.require_current();
  write_chrome_json(parts_->services->probes.tracer.stop(), out);
}

void Runtime::start_profile() {
  parts_->services->process.require_current();
  detail::start_profile(*parts_->services, parts_->all);
}

Profile Runtime::stop_profile() {
  parts_->services->process.require_current();
  return parts_->services->probes.profiler.stop();
}

Profile Runtime::profile_call(detail::CallRef call) {
  parts_->services->process.require_current();
  return detail::profile_call(parts_->services->probes.profiler, call);
}

void Runtime::log(std::string_view line) const noexcept { parts_->services->reporter.log(line); }

TimePoint Runtime::now() const noexcept { return parts_->services->timers.now(); }

State Runtime::state() const noexcept {
  if (!parts_->services->draining.load()) return State::running;
  State least = State::stopped;
  for (const detail::ManagedPool* pool : parts_->all) least = std::min(least, pool->state());
  return least;
}

ShutdownReport Runtime::shutdown(Duration grace) {
  detail::require_outside(parts_->all, "shutdown");
  parts_->services->draining.store(true);
  ShutdownReport report = detail::shut_down(parts_->all, grace);
  parts_->terminate();
  return report;
}

}  // namespace bulkhead
