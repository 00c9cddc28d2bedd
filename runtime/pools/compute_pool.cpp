#include "runtime/pools/compute_pool.hpp"

#include "runtime/base/text.hpp"

namespace bulkhead::detail {

class ComputePool::WorkerIntake final : public Intake {
 public:
  WorkerIntake(ComputePool& pool, const Node& node) noexcept
      : pool_(pool), reader_(pool.backlog_, node.index) {}

  Runnable* take(Affinity affinity) noexcept override {
    if (!pool_.backlog_.has_work(affinity) || !pool_.active_.try_enter()) return nullptr;
    Job* job = pool_.backlog_.pop(affinity, reader_);
    if (job == nullptr) {
      pool_.leave_active();
      return nullptr;
    }
    pool_.leave_waiting();
    return &start(*job, true);
  }

  bool has_work(Affinity affinity) const noexcept override {
    return pool_.backlog_.has_work(affinity) && pool_.active_.has_room();
  }

  void vacate() noexcept override { pool_.vacate(); }

 private:
  ComputePool& pool_;
  Backlog::Reader reader_;
};

ComputePool::ComputePool(const RuntimeParts& runtime, const CpuPoolConfig& config, const Plan& plan)
    : PoolCore(runtime, config.name, PoolKind::cpu),
      scheduler_(plan.machine, services().placer, services().probes, &services(),
                 {.pool = config.name,
                  .where = {},
                  .nice = plan.pool(config.name).nice,
                  .stack_size = config.stack_size},
                 [this](Worker& worker, Node& node) { work(worker, node); }),
      backlog_(scheduler_, services().placer) {
  set_rules(Rules::from(config));
  scheduler_.set_idle_spin(config.idle_spin);
  scheduler_.resize(plan.pool(config.name).threads);
}

void ComputePool::work(Worker& worker, Node& node) noexcept {
  services().adopt_thread(Role::compute);
  this_thread.home.affinity.node = node.index;
  call_thread_hook(&Hooks::thread_start);
  WorkerIntake intake(*this, node);
  worker.serve(intake);
  call_thread_hook(&Hooks::thread_stop);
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

void ComputePool::enqueue(Job& job) noexcept {
  const Affinity affinity = job.affinity;
  backlog_.push(job);
  scheduler_.announce(scheduler_.node(affinity.node), affinity.strict);
}

bool ComputePool::schedule_lent(Job& job, bool /*caller_waits*/) noexcept {
  ResumeTarget{&scheduler_, job.affinity}.schedule(job);
  return true;
}

bool ComputePool::try_admit(Job& job) noexcept {
  if (!try_enter_waiting()) return false;
  enqueue(job);
  return true;
}

bool ComputePool::try_admit_locked(Job& job) noexcept {
  if (waiting_.limit() != 0) return try_admit(job);
  // Direct hand-off: the job holds a worker's seat until it first suspends, or ends.
  if (seats_ >= scheduler_.size() || !active_.try_enter()) return false;
  ++seats_;
  job.phase.store(Phase::started, seq_cst);
  Runnable& runnable = start(job, true);
  runnable.run = [](Runnable& self) noexcept {
    this_thread.seated = true;
    start(static_cast<Job&>(self), true).run(self);
  };
  ResumeTarget{&scheduler_, job.affinity}.schedule(runnable);
  return true;
}

bool ComputePool::take_back(Job& job) noexcept { return backlog_.take_back(job); }

void ComputePool::tidy() noexcept {
  constexpr std::int64_t slack = 64;
  backlog_.sweep(slack + waiting_.inside());
}

void ComputePool::on_active_room() noexcept {
  for (std::size_t index = 0; index < scheduler_.node_count(); ++index) {
    Node& node = scheduler_.node(index);
    for (const bool strict : {false, true}) {
      if (backlog_.has_work({node.index, strict})) scheduler_.announce(node, strict);
    }
  }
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

void ComputePool::reconfigure(const CpuPoolConfig& config, const PoolPlan* place) {
  auto rules = Rules::from(config);
  const auto apply = [&](const PoolPlan& plan) {
    scheduler_.resize(plan.threads);
    scheduler_.set_idle_spin(config.idle_spin);
    set_rules(std::move(rules));
    on_active_room();
  };
  change_to(config, apply, place);
}

void ComputePool::stop_threads() noexcept {
  scheduler_.stop();
  backlog_.sweep(0);
}

}  // namespace bulkhead::detail
