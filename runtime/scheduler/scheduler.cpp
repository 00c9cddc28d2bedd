// How work reaches the workers.

#include "runtime/scheduler/scheduler.hpp"

#include <algorithm>
#include <tuple>

#include "runtime/base/futex.hpp"
#include "runtime/services/services.hpp"
#include "runtime/topology/pages.hpp"

namespace bulkhead::detail {

Scheduler::Scheduler(const Machine& machine, Placer& placer, Probes& probes, Services* owner,
                     ThreadSpec spec, std::function<void(Worker&, Node&)> body)
    : placer_(placer),
      probes_(probes),
      owner_(owner),
      clock_(owner->timers),
      spec_(std::move(spec)),
      body_(std::move(body)) {
  enable_heavy_fence();
  for (const Machine::Node& described : machine.nodes) {
    const auto cpus = std::ranges::count(machine.cpus, described.id, &Machine::Cpu::node);
    const bool has_cpus = cpus != 0;
    auto node = make_placed<Node>(placer, has_cpus ? described.id : -1);
    node->index = static_cast<std::uint16_t>(nodes_.size());
    node->id = described.id;
    node->memory = has_cpus ? described.id : -1;
    const unsigned groups = std::max(Node::groups_for(static_cast<std::size_t>(cpus)), 1U);
    node->resumptions = std::vector<ResumptionQueue>(Inlet::first + groups);
    nodes_.push_back(std::move(node));
  }
  for (const Placed<Node>& from : nodes_) {
    for (const Placed<Node>& node : nodes_) from->nearest.push_back(node.get());
    // Ties go round from the node itself, so that equally near nodes do not all pick one victim.
    std::ranges::sort(from->nearest, {}, [&](const Node* to) {
      const std::size_t hops = (to->index + nodes_.size() - from->index) % nodes_.size();
      return std::tuple(hops != 0, machine.nodes[from->index].distances.at(to->index), hops);
    });
  }
}

void Scheduler::note_hand_over(Runnable& runnable) const noexcept {
  ResumptionWaits::stamp(runnable, clock_);
  probes_.note_resumption(runnable);
}

void Scheduler::schedule(std::span<Runnable* const> batch, Affinity affinity) noexcept {
  for (Runnable* runnable : batch) note_hand_over(*runnable);
  inject(batch, affinity);
}

void Scheduler::schedule_one(Runnable& runnable, Affinity affinity) noexcept {
  note_hand_over(runnable);
  Worker* worker = keeper_of(affinity);
  if (worker == nullptr || !worker->try_keep(WorkKind::resumption, runnable)) [[unlikely]] {
    Runnable* one = &runnable;
    inject({&one, 1}, affinity);
  }
}

[[gnu::noinline]] void Scheduler::inject(std::span<Runnable* const> batch,
                                         Affinity affinity) noexcept {
  // Once the work is pushed it may finish, and let the runtime end, before this call returns.
  const bool foreign = this_thread.services != owner_;
  if (foreign) visitors_.fetch_add(1, relaxed);
  const Inlet inlet = inlet_for(affinity);
  node(inlet.node).resumptions[inlet.index].push(batch);
  announce(inlet);
  if (foreign) {
    note_release(&visitors_);
    visitors_.fetch_sub(1, release);  // Pairs with `stop`.
  }
}

bool Scheduler::lend_cpu(std::span<Runnable* const> batch, Affinity affinity) noexcept {
  // Another runtime's thread would have to count itself among the visitors.
  if (affinity.strict || this_thread.services != owner_) return false;
  const auto workers = node(affinity.node).workers();
  const auto here = std::ranges::find(workers, sched_getcpu(), [](const Worker* worker) {
    return worker->duty.load(relaxed) == Worker::Duty::serving ? worker->only_cpu.load(relaxed)
                                                               : -2;
  });
  if (here == workers.end()) return false;
  Worker& worker = **here;
  const auto publish = [&] {
    for (Runnable* runnable : batch) note_hand_over(*runnable);
    node(worker.home().node).resumptions[worker.home().index].push(batch);
  };
  return worker.borrow_cpu(publish, sched_yield);
}

void Scheduler::raise_demands() const noexcept {
  for (const Placed<Node>& node : nodes_) {
    for (Worker* worker : node->workers()) worker->demand.request();
  }
}

Inlet Scheduler::inlet_for(Affinity affinity) const noexcept {
  if (affinity.strict) return {affinity.node, Inlet::strict};
  if (const Worker* worker = keeper_of(affinity)) return worker->home();
  const Node& target = nearest_serving(node(affinity.node));
  return target.inlet(own_shard(), target.inlets_for(target.serving.load(relaxed)));
}

void Scheduler::announce(Inlet inlet) noexcept {
  announce_work(node(inlet.node), inlet.is_strict(), inlet.group());
}

void Scheduler::wake_all() noexcept {
  for (const Placed<Node>& node : nodes_) {
    for (Worker* worker : node->workers()) worker->wake();
  }
}

Node* Scheduler::find_node(int id) const noexcept {
  const auto found = std::ranges::find(nodes_, id, &Node::id);
  return found != nodes_.end() ? found->get() : nullptr;
}

Node& Scheduler::nearest_serving(Node& node) const noexcept {
  const auto found = std::ranges::find(node.nearest, false, &Node::is_deserted);
  return found != node.nearest.end() ? **found : node;
}

Node& Scheduler::callers_node() const noexcept {
  if (nodes_.size() == 1) return node(0);
  if (this_thread.role == Role::compute && this_thread.services == owner_) {
    return nearest_serving(node(this_thread.target.affinity.node));
  }
  Node* here = find_node(current_node());
  return nearest_serving(here != nullptr ? *here : node(0));
}

void Scheduler::add_to(Stats& stats) const noexcept {
  stats.threads = size();
  for (const Placed<Node>& node : nodes_) {
    for (const Worker* worker : node->workers()) {
      stats.local_steals +=
          worker->counters.cache_steals.load(relaxed) + worker->counters.node_steals.load(relaxed);
      stats.remote_steals += worker->counters.remote_steals.load(relaxed);
      stats.sleeps += worker->counters.sleeps.load(relaxed);
    }
  }
}

Histogram Scheduler::resumption_wait() const noexcept {
  Histogram sum;
  for (const Placed<Node>& node : nodes_) {
    for (const Worker* worker : node->workers()) worker->counters.resumption_waits.add_to(sum);
  }
  return sum;
}

std::vector<WorkerMetrics> Scheduler::worker_metrics() const {
  std::map<int, ThreadTimes> times = placer_.registry().times_by_slot(spec_.pool);
  std::vector<WorkerMetrics> all;
  for (const Placed<Node>& node : nodes_) {
    for (const Worker* worker : node->workers()) {
      if (worker->duty.load() == Worker::Duty::hosting_entrants) continue;
      all.push_back({.index = worker->slot(),
                     .node = node->id,
                     .serving = worker->duty.load() == Worker::Duty::serving,
                     .cache_steals = worker->counters.cache_steals.load(relaxed),
                     .node_steals = worker->counters.node_steals.load(relaxed),
                     .remote_steals = worker->counters.remote_steals.load(relaxed),
                     .sleeps = worker->counters.sleeps.load(relaxed),
                     .busy = times[slot_of(*node, *worker)].busy});
    }
  }
  return all;
}

}  // namespace bulkhead::detail
