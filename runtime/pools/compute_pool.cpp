#include "runtime/pools/compute_pool.hpp"

#include "runtime/base/text.hpp"
#include "runtime/pools/submission.hpp"

namespace bulkhead::detail {
namespace {

/// Whether the order of waiting jobs shows: they start a few at a time, or the oldest is dropped.
bool needs_exact_order(const CpuPoolConfig& config) noexcept {
  constexpr std::size_t few = 256;
  return config.max_active <= few || config.when_full.policy() == WhenFull::drop_oldest;
}

/// Over all the changes of `machine` that the pool may follow. A worker stays on one node for life.
std::size_t most_workers(const CpuPoolConfig& config, const Machine& machine) noexcept {
  if (!machine.is_this_host) return 0;
  if (!config.cpus.empty()) return config.workers != 0 ? config.workers : config.cpus.size();
  return config.workers != 0 ? config.workers * machine.nodes.size() : machine.host_cpus;
}

}  // namespace

ComputePool::ComputePool(const RuntimeParts& runtime, const CpuPoolConfig& config, const Plan& plan)
    : PoolCore(runtime, config.name, PoolKind::cpu),
      scheduler_(plan.machine, services().placer, services().probes, &services(),
                 {.pool = config.name,
                  .where = {},
                  .nice = plan.pool(config.name).nice,
                  .stack_size = config.stack_size},
                 [this](Worker& worker, Node& node) { work(worker, node); }),
      queue_(scheduler_, admission, permits) {
  admission.attach(queue_);
  queue_.keep_order(needs_exact_order(config));
  set_rules(Rules::from(config));
  scheduler_.set_idle_spin(config.idle_spin);
  scheduler_.resize(plan.pool(config.name).threads, most_workers(config, plan.machine));
}

void ComputePool::work(Worker& worker, Node& node) noexcept {
  services().adopt_thread(Role::compute);
  this_thread.target.affinity.node = node.index;
  call_thread_hook(&Hooks::thread_start);
  {
    // It must not outlast the work, or it would hide from idle watchers what the hook submits.
    ComputeQueue::WorkerIntake intake(queue_, worker, ledger);
    worker.serve(intake);
  }
  call_thread_hook(&Hooks::thread_stop);
}

ComputePool* ComputePool::for_blocking_job() noexcept {
  const Job* job = current_job();
  if (job == nullptr || this_thread.serial || this_thread.role != Role::blocking) return nullptr;
  return static_cast<ComputePool*>(job->environment().services().first_compute_pool);
}

void ComputePool::enter(Job& job) {
  if (const Scheduler::Entrant entrant(scheduler_, scheduler_.callers_node()); entrant) {
    return run_on_entering_thread(*this, job, this_thread.queues);
  }
  if (this_thread.role == Role::compute) {
    // If it waited, the workers that could run the job might all be waiting too.
    const bool keeps_index = Worker::own != nullptr && &Worker::own->scheduler() == &scheduler_;
    struct Restore {
      ~Restore() { Worker::own = worker; }
      Worker* worker;
    } const restore{std::exchange(Worker::own, keeps_index ? Worker::own : nullptr)};
    return run_on_entering_thread(*this, job, nullptr);
  }
  submit_borrowed(*this, job, Entry::fork, nullptr);
  static_cast<void>(job.block_for_outcome());
}

Affinity ComputePool::affinity_for(const JobOptions* options) {
  if (options == nullptr || (!options->node && !options->strict_node)) [[likely]] {
    return {scheduler_.callers_node().index, false};
  }
  Node* node = options->node ? scheduler_.find_node(*options->node) : &scheduler_.callers_node();
  if (node == nullptr) {
    throw UsageError("this machine has no node " + std::to_string(*options->node) +
                     ": choose one from plan().machine.nodes");
  }
  if (!options->strict_node) return {scheduler_.nearest_serving(*node).index, false};
  if (node->is_deserted() && state() == State::running) {
    throw UsageError("pool " + in_quotes(name()) + " has no worker on node " +
                     std::to_string(node->id) + ": leave out strict_node, or set the pool's nodes");
  }
  scheduler_.expect_strict_work();
  return {node->index, true};
}

void ComputePool::add_gauges(Stats& stats) const {
  PoolCore::add_gauges(stats);
  scheduler_.add_to(stats);
}

void ComputePool::add_details(PoolMetrics& metrics) const {
  PoolCore::add_details(metrics);
  metrics.max_threads = scheduler_.size();
  metrics.workers = scheduler_.worker_metrics();
  metrics.resumption_wait = scheduler_.resumption_wait();
}

void ComputePool::reconfigure(const CpuPoolConfig& config, const PoolPlan* placement) {
  auto next = Rules::from(config);
  const auto apply = [&](const PoolPlan& plan) {
    scheduler_.resize(plan.threads, most_workers(config, services().placer.first_machine()));
    scheduler_.set_idle_spin(config.idle_spin);
    queue_.keep_order(needs_exact_order(config));
    set_rules(std::move(next));
  };
  change_to(config, apply, placement);
}

void ComputePool::move_to(const Config& /*config*/, const PoolPlan& plan) {
  scheduler_.resize(plan.threads, std::nullopt);
}

void ComputePool::stop_threads() noexcept {
  scheduler_.stop();
  queue_.clear();
}

}  // namespace bulkhead::detail
