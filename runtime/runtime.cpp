#include "bulkhead/runtime.hpp"

#include <algorithm>
#include <deque>
#include <sstream>

#include "io/io_core.hpp"
#include "runtime/pools/compute_pool.hpp"
#include "runtime/pools/elastic_pool.hpp"
#include "runtime/pools/shutdown.hpp"
#include "runtime/text.hpp"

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
    services = std::make_shared<detail::Services>(config);
    const Plan plan = services->plan();
    add<detail::ComputePool>(cpu, config.cpu, plan);
    add<detail::ElasticPool>(blocking, config.blocking, plan);
    add<detail::IoCore>(io, config.io, plan);  // Last, so that jobs are cancelled before their IO.
    if (!cpu.empty()) services->first_compute_pool = &cpu.front().core();
    services->placer.wait_for_starts();
  }

  template <class Core, class Face, class PoolConfig>
  void add(std::deque<Face>& faces, const std::vector<PoolConfig>& configs, const Plan& plan) {
    for (const PoolConfig& config : configs) {
      all.push_back(&faces.emplace_back(std::make_shared<Core>(services, config, plan)).managed());
    }
  }

  void terminate() noexcept {
    if (!terminated.exchange(true) && on_terminated) {
      services->call_hook("", "on_terminated", on_terminated);
    }
  }

  void log_running(std::string_view prefix) const {
    constexpr std::size_t most_named = 8;
    const std::vector<RunningJob> jobs = detail::running_in(all);
    std::uint64_t queued = 0;
    for (const detail::ManagedPool* pool : all) queued += pool->stats().queued;
    std::ostringstream line;
    line << prefix << ' ' << jobs.size() << " running and " << queued << " queued jobs";
    for (std::size_t i = 0; i < std::min(jobs.size(), most_named); ++i) line << "; " << jobs[i];
    services->log(line.str());
  }

  /// False if the threads must be left running.
  bool wind_down(bool unwinding) noexcept {
    if (!services->in_own_process()) return false;
    services->draining.store(true);
    detail::begin_drain(all);
    const detail::Job* job = detail::current_job();
    if (detail::this_thread.services == services.get() ||
        (job != nullptr && &job->pool->services() == services.get())) {
      log_running("a runtime was destroyed by its own thread, and stays allocated for");
      return false;
    }
    if (unwinding) detail::cancel_all(all);
    for (detail::ManagedPool* pool : all) {
      for (const UnstartedJob& dropped : pool->collect_unstarted()) {
        const auto cause =
            std::make_exception_ptr(Rejected("the runtime was destroyed by an exception"));
        services->report({dropped.pool(), dropped.name(), Status::cancelled, cause},
                         dropped.context().values());
      }
    }
    for (auto patience = std::chrono::seconds(1); !all_but_stuck_idle(patience); patience *= 2) {
      log_running("~Runtime is waiting for");
    }
    if (!std::ranges::all_of(stuck, &detail::ManagedPool::is_idle)) {
      log_running("a runtime stays allocated for");
      return false;
    }
    detail::stop_idle(all);
    terminate();
    services->stop();
    return true;
  }

  bool all_but_stuck_idle(Duration patience) const {
    std::vector<detail::ManagedPool*> others = all;
    for (detail::ManagedPool* pool : stuck) std::erase(others, pool);
    return detail::ManagedPool::wait_idle(others, patience.after(TimePoint::clock::now()));
  }

  std::shared_ptr<detail::Services> services;
  std::deque<CpuPool> cpu;
  std::deque<IoPool> io;
  std::deque<BlockingPool> blocking;
  std::vector<detail::ManagedPool*> all;
  std::vector<detail::ManagedPool*> stuck;
  std::function<void()> on_terminated;
  std::atomic<bool> terminated{false};
  int exceptions_at_start = std::uncaught_exceptions();
  Parts* next_left_behind = nullptr;
};

Runtime::Runtime() : Runtime(Config{}) {}
Runtime::Runtime(Config config) : parts_(std::make_unique<Parts>(std::move(config))) {}

Runtime::~Runtime() {
  Parts& parts = *parts_;
  // Shutdown has already said of these that they would not stop.
  for (detail::ManagedPool* pool : parts.all) {
    if (pool->has_stuck_jobs) parts.stuck.push_back(pool);
  }
  if (parts.wind_down(std::uncaught_exceptions() > parts.exceptions_at_start)) return;
  parts.services->drop_callbacks();
  // Kept reachable, so that a leak checker sees it is left on purpose.
  static constinit std::atomic<Parts*> left_behind{nullptr};
  parts.next_left_behind = left_behind.exchange(parts_.release());
}

CpuPool& Runtime::cpu(std::string_view name) { return find_pool(parts_->cpu, name, "cpu"); }

IoPool& Runtime::io(std::string_view name) { return find_pool(parts_->io, name, "io"); }

BlockingPool& Runtime::blocking(std::string_view name) {
  return find_pool(parts_->blocking, name, "blocking");
}

Plan Runtime::plan() const { return parts_->services->plan(); }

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
