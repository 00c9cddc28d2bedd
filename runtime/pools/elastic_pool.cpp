#include "runtime/pools/elastic_pool.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

/// False for a job that has ended, and for a plain function that has begun.
bool may_lack_thread(const Job& job) noexcept {
  const Phase phase = job.state.phase();
  return phase != Phase::ended && (phase < Phase::running || job.is_coroutine);
}

ElasticThreads::Limits limits_of(const BlockingPoolConfig& config, const PoolPlan& plan) noexcept {
  return {config.min_threads, std::max(config.min_threads, plan.max_threads), config.keep_alive};
}

}  // namespace

ElasticPool::ElasticPool(const RuntimeParts& runtime, const BlockingPoolConfig& config,
                         const Plan& plan)
    : PoolCore(runtime, config.name, PoolKind::blocking),
      threads_(services().placer,
               {.pool = config.name,
                .where = plan.pool(config.name).threads.at(0),
                .nice = plan.pool(config.name).nice,
                .stack_size = config.stack_size},
               {},
               {.on_start =
                    [this, half = config.stack_size / 2] {
                      ThreadHost::stack_middle =
                          reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - half;
                      services().adopt_thread(Role::blocking);
                      this_thread.target.executor = &queue_;
                      ThreadHost::of_this_thread = &queue_;
                      call_thread_hook(&Hooks::thread_start);
                    },
                .serve = [this](Runnable& runnable) { queue_.serve(runnable); },
                .on_stop = [this] { call_thread_hook(&Hooks::thread_stop); },
                // A suspended job must find a thread even if no new one can be made.
                .expects_work = [this] { return !is_idle(); }}) {
  admission.attach(queue_);
  set_sizes(config, plan.pool(config.name));
  set_rules(Rules::from(config));
  if (config.prestart) threads_.ensure(config.min_threads);
}

void ElasticPool::set_sizes(const BlockingPoolConfig& config, const PoolPlan& plan) noexcept {
  node_.store(plan.threads[0].node, relaxed);
  threads_.move_to(plan.threads[0]);
  queue_.set_limits(limits_of(config, plan), config.growth);
}

Affinity ElasticPool::affinity_for(const JobOptions* options) {
  if (options != nullptr && options->strict_node) {
    const int node = node_.load(relaxed);
    if (node < 0 || options->node.value_or(node) != node) {
      throw UsageError("blocking pool " + in_quotes(name()) +
                       " is not confined to that node: leave out strict_node, or set its nodes");
    }
  }
  return {};
}

bool ElasticPool::ensure_thread() noexcept {
  try {
    threads_.ensure(1);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void ElasticPool::note_blocked(Job& job, BlockedThread& thread) noexcept {
  if (thread.host() == &queue_) {
    Job* waiter = thread.waiter_if_own();
    if (waiter != nullptr && waiter->pool != this) waiter = nullptr;
    if (!inherit(job, waiter) && may_lack_thread(job)) queue_.note_started_guest(thread);
  } else if (thread.services() == &services()) {
    thread.add_need(job);
    queue_.note_needed_elsewhere();
  }
}

Pressure ElasticPool::pressure() const noexcept {
  Pressure pressure = PoolCore::pressure();
  if (queue_.is_every_slot_taken()) pressure.bound = {"max_threads", queue_.max_threads()};
  return pressure;
}

void ElasticPool::add_gauges(Stats& stats) const {
  PoolCore::add_gauges(stats);
  stats.threads = threads_.size();
}

void ElasticPool::add_details(PoolMetrics& metrics) const {
  PoolCore::add_details(metrics);
  metrics.max_threads = queue_.max_threads();
  queue_.resumption_waits.add_to(metrics.resumption_wait);
}

void ElasticPool::reconfigure(const BlockingPoolConfig& config) {
  auto next = Rules::from(config);
  change_to(config, [&](const PoolPlan& plan) {
    if (config.prestart) threads_.ensure(config.min_threads, limits_of(config, plan));
    set_sizes(config, plan);
    set_rules(std::move(next));
  });
}

void ElasticPool::move_to(const Config& config, const PoolPlan& plan) {
  set_sizes(pool_in<BlockingPoolConfig>(config, name()), plan);
}

void ElasticPool::stop_threads() noexcept {
  threads_.stop();
  queue_.quiesce();
}

}  // namespace bulkhead::detail
