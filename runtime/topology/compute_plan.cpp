#include "runtime/topology/compute_plan.hpp"

#include <functional>
#include <span>

#include "runtime/topology/plan_text.hpp"

// Pools claim CPUs in turn, the most constrained first. What is left of the nodes in use is then
// dealt out among them, and each pool spreads its workers over what it holds.

namespace bulkhead::detail {
namespace {

struct Claim : ComputeRequest {
  std::vector<int> allowed_ids;
  std::size_t workers = 0;  // 0 until an automatic pool is sized.
  std::string size_reason;
  Cpus held;
  bool shares = false;

  bool may_use(const Cpu& cpu) const { return std::ranges::binary_search(allowed_ids, cpu.id); }

  /// The CPUs among `cpus` on which workers would run.
  Cpus usable(const Cpus& cpus) const {
    if (config->smt) return cpus;
    Cpus firsts;
    for (const Cpus& core : by_core(cpus)) firsts.push_back(core.front());
    return firsts;
  }
};

/// Reorders `nodes` so that it starts with as few as hold `need`, favouring the given order.
void put_fewest_first(std::vector<int>& nodes, const std::map<int, std::size_t>& room,
                      std::size_t need) {
  const auto nodes_needed = [&](std::span<const int> among, std::size_t amount) {
    std::vector<std::size_t> sizes;
    for (const int node : among) sizes.push_back(room.at(node));
    std::ranges::sort(sizes, std::greater{});
    std::size_t count = 0;
    for (; amount > 0 && count < sizes.size(); ++count) amount -= std::min(amount, sizes[count]);
    return count;
  };
  for (auto next = nodes.begin(); need > 0 && next != nodes.end(); ++next) {
    const std::size_t fewest = nodes_needed({next, nodes.end()}, need);
    // Each turn brings one more candidate to the front and leaves the others in their order.
    for (auto candidate = next; candidate != nodes.end(); ++candidate) {
      std::iter_swap(next, candidate);
      const std::size_t rest = need - std::min(need, room.at(*next));
      if (nodes_needed({next + 1, nodes.end()}, rest) < fewest) break;
    }
    need -= std::min(need, room.at(*next));
  }
}

/// Narrows each thread's CPUs to one cache group of its node, filling the groups evenly.
void confine_to_caches(std::vector<ThreadPlan>& threads, const Cpus& usable) {
  std::map<std::pair<int, int>, Cpus> groups;  // By node and cache group.
  for (const Cpu& cpu : usable) groups[{cpu.node, cpu.cache_group}].push_back(cpu);
  std::map<std::pair<int, int>, double> given;
  for (ThreadPlan& thread : threads) {
    const auto crowding = [&](const auto& group) {
      const auto& [key, cpus] = group;
      return std::pair(key.first != thread.node,
                       (given[key] + 1) / static_cast<double>(cpus.size()));
    };
    const auto& [key, cpus] = *std::ranges::min_element(groups, {}, crowding);
    ++given[key];
    thread = thread_on(cpus);
  }
}

class Division {
 public:
  /// With `spread`, a pool takes a whole core for each worker as far as the others leave room.
  Division(const Machine& machine, std::vector<Claim> claims, bool spread)
      : machine_(machine), claims_(std::move(claims)) {
    for (const Cpus& core : by_core(machine.cpus)) smt_width_ = std::max(smt_width_, core.size());
    std::vector<Claim*> turns;
    turns.reserve(claims_.size());
    for (Claim& claim : claims_) turns.push_back(&claim);
    std::ranges::sort(turns, {}, [](const Claim* claim) {
      return std::tuple(claim->settled == nullptr, claim->config->cpus.empty(),
                        claim->config->workers == 0, claim->allowed.size(), claim->config->smt,
                        claim);
    });
    for (std::span<Claim*> waiting = turns; !waiting.empty(); waiting = waiting.subspan(1)) {
      Claim& claim = *waiting.front();
      if (claim.workers == 0) choose_size(claim, waiting);
      claim.held = choose_cpus(claim, waiting, spread);
      workers_ += claim.workers;
      for (const Cpu& cpu : claim.held) {
        claim.shares |= load_.contains(cpu.id);
        load_[cpu.id] += per_cpu(claim.workers, claim.held);
      }
    }
    deal_out_the_rest();
  }

  const std::vector<Claim>& claims() const { return claims_; }

  std::size_t pools_sharing() const { return std::ranges::count(claims_, true, &Claim::shares); }

  PoolPlan plan(const Claim& claim) const {
    if (claim.settled != nullptr) return *claim.settled;
    PoolPlan pool;
    pool.name = claim.config->name;
    pool.max_threads = claim.workers;
    pool.nice = claim.config->nice;
    const Cpus usable = claim.usable(claim.held);
    std::string how;
    if (claim.config->pin != Pin::cpu) {
      pool.threads = node_sets(usable, claim.workers);
      if (claim.config->pin == Pin::cache) confine_to_caches(pool.threads, usable);
      how = ".pin is " + std::string(to_string(claim.config->pin));
    } else if (claim.workers == usable.size() && unclaimed(claim).empty()) {
      for (const Cpus& core : by_core(usable)) {
        for (const Cpu& cpu : core) pool.threads.push_back(thread_on({cpu}));
      }
      how = "they fill their CPUs, so each is pinned to one";
    } else {
      pool.threads = node_sets(usable, claim.workers);
      how = claim.workers > usable.size() ? "they outnumber their CPUs" : "there are CPUs to spare";
      how += ", so each may move within its node";
    }
    if (claim.config->pin == Pin::none) {
      const ThreadPlan anywhere = thread_on(claim.permitted);
      // Each still belongs to a node, whose work it looks for first.
      for (ThreadPlan& thread : pool.threads)
        thread = {anywhere.cpus, thread.node, anywhere.cache_group};
    }
    pool.reasons = {claim.size_reason, how};
    if (!claim.config->smt) pool.reasons.emplace_back(".smt is off, so one CPU of a core is used");
    if (claim.shares) {
      pool.reasons.emplace_back(claim.config->cpus.empty()
                                    ? "too few CPUs are free, so it shares with another pool"
                                    : "its .cpus overlap another pool's");
    }
    return pool;
  }

 private:
  static double per_cpu(std::size_t workers, const Cpus& cpus) {
    return static_cast<double>(workers) / static_cast<double>(cpus.size());
  }

  Cpus unclaimed(const Claim& claim) const {
    return those(claim.allowed, [&](const Cpu& cpu) { return !load_.contains(cpu.id); });
  }

  std::size_t demand(const Claim& claim) const {
    return claim.workers * (claim.config->smt ? 1 : smt_width_);
  }

  void choose_size(Claim& claim, std::span<Claim*> waiting) const {
    const Cpus free = claim.config->cpus.empty() ? unclaimed(claim) : claim.allowed;
    std::size_t automatic = 0;
    std::size_t confined = 0;  // Automatic pools with nowhere else to go, this one included.
    std::size_t promised = workers_;
    std::set<int> free_to_any;
    for (const Claim* other : waiting) {
      promised += other->workers;
      if (other->workers != 0) continue;
      ++automatic;
      confined += std::ranges::includes(claim.allowed_ids, other->allowed_ids);
      for (const Cpu& cpu : unclaimed(*other)) free_to_any.insert(cpu.id);
    }
    const std::size_t usable = claim.usable(free).size();
    std::size_t share = usable;
    if (claim.config->cpus.empty()) {
      share = std::min(divide_up(usable, confined), divide_up(free_to_any.size(), automatic));
    }
    const std::string unit = claim.config->smt ? "CPU" : "core";
    if (share == claim.usable(claim.allowed).size()) {
      claim.size_reason = "one worker for each " + unit + " that it may use";
    } else if (share > 0) {
      claim.size_reason = "one worker for each " + unit + " that the other pools leave";
    } else {
      claim.size_reason = "one worker, as the other pools leave no " + unit;
    }
    const std::size_t budget = parallelism(machine_);
    const std::size_t affordable = divide_up(budget - std::min(budget, promised), automatic);
    if (quota_binds(machine_) && affordable < share) {
      share = affordable;
      claim.size_reason = "sized to " + quota_text(*machine_.cpu_quota) + ", rounded up";
      if (claims_.size() > 1) claim.size_reason += " and shared with the other pools";
    }
    claim.workers = std::clamp<std::size_t>(share, 1, most_threads);
  }

  Cpus choose_cpus(const Claim& claim, std::span<Claim*> waiting, bool spread) const {
    if (claim.settled != nullptr) return held_by_settled(claim);
    if (!claim.config->cpus.empty()) return claim.allowed;
    const Cpus free = unclaimed(claim);
    if (claim.usable(free).size() < claim.workers) return least_loaded(claim);

    std::size_t rivals_demand = 0;
    for (const Claim* other : waiting) {
      const auto contested = [&](const Cpu& cpu) { return other->may_use(cpu); };
      if (std::ranges::any_of(free, contested)) rivals_demand += demand(*other);
    }
    const std::size_t fair = spread ? free.size() * demand(claim) / rivals_demand : 0;
    const std::size_t limit = std::max(fair, demand(claim));
    const std::vector<Cpus> cores = cores_in_order(claim, free, limit, waiting.subspan(1));

    Cpus taken;
    for (std::size_t i = 0; i < std::min(cores.size(), claim.workers); ++i) {
      const bool whole = !claim.config->smt || taken.size() + cores[i].size() <= limit;
      for (const Cpu& cpu : cores[i]) {
        if (whole || taken.size() < claim.workers) taken.push_back(cpu);
      }
      if (!whole) break;
    }
    return taken;
  }

  std::vector<Cpus> cores_in_order(const Claim& claim, const Cpus& free, std::size_t limit,
                                   std::span<Claim*> later) const {
    std::vector<int> nodes;
    std::vector<int> wanted_later;
    for (const int node : nodes_from_caller(machine_, free)) {
      const auto names_it = [&](const Claim* other) { return has(other->config->nodes, node); };
      (std::ranges::any_of(later, names_it) ? wanted_later : nodes).push_back(node);
    }
    nodes.insert(nodes.end(), wanted_later.begin(), wanted_later.end());
    const bool core_each = limit >= std::min(free.size(), claim.workers * smt_width_);
    std::map<int, std::size_t> room;
    for (const Cpus& core : by_core(free)) room[core.front().node] += core_each ? 1 : core.size();
    put_fewest_first(nodes, room, core_each ? claim.workers : limit);
    std::vector<Cpus> ordered;
    for (const int node : nodes) {
      for (Cpus& core : by_core(on_node(free, node))) ordered.push_back(std::move(core));
    }
    return ordered;
  }

  /// For a pool that cannot have enough CPUs to itself: the free ones, then the least busy.
  Cpus least_loaded(const Claim& claim) const {
    const std::vector<int> nodes = nodes_from_caller(machine_, claim.allowed);
    Cpus cpus = claim.usable(claim.allowed);
    std::ranges::sort(cpus, {}, [&](const Cpu& cpu) {
      const auto load = load_.find(cpu.id);
      return std::tuple(load == load_.end() ? 0 : load->second, std::ranges::find(nodes, cpu.node),
                        cpu.id);
    });
    cpus.resize(std::min(cpus.size(), claim.workers));
    // With nothing of its own, it does best to let the kernel find the gaps in whole nodes.
    const bool roams = load_.contains(cpus.front().id);
    if (!roams && claim.config->smt) return cpus;
    int Cpu::* const unit = roams ? &Cpu::node : &Cpu::core;
    const std::vector<int> units = distinct(cpus, unit);
    return those(claim.allowed, [&](const Cpu& cpu) { return has(units, cpu.*unit); });
  }

  Cpus held_by_settled(const Claim& claim) const {
    std::set<int> ids;
    for (const ThreadPlan& thread : claim.settled->threads) {
      ids.insert(thread.cpus.begin(), thread.cpus.end());
    }
    Cpus used = those(machine_.cpus, [&](const Cpu& cpu) { return ids.contains(cpu.id); });
    if (claim.config->smt) return used;
    const std::vector<int> cores = distinct(used, &Cpu::core);
    return those(claim.allowed, [&](const Cpu& cpu) { return has(cores, cpu.core); });
  }

  /// Gives each spare core to the most crowded pool on its node. Processes that kept to the cores
  /// they need would all choose the same ones.
  void deal_out_the_rest() {
    const auto is_free = [&](const Cpu& cpu) { return !load_.contains(cpu.id); };
    for (const Cpus& core : by_core(those(machine_.cpus, is_free))) {
      Claim* taker = nullptr;
      const auto need = [&](const Claim& claim) {
        const bool has_sibling =
            std::ranges::find(claim.held, core.front().core, &Cpu::core) != claim.held.end();
        return std::pair(has_sibling, per_cpu(demand(claim), claim.held));
      };
      for (Claim& claim : claims_) {
        if (claim.settled != nullptr || !claim.may_use(core.front())) continue;
        if (std::ranges::find(claim.held, core.front().node, &Cpu::node) == claim.held.end()) {
          continue;
        }
        if (taker == nullptr || need(claim) > need(*taker)) taker = &claim;
      }
      if (taker == nullptr) continue;
      for (const Cpu& cpu : core) {
        if (!taker->may_use(cpu)) continue;
        taker->held.push_back(cpu);
        load_[cpu.id] = 0;
      }
    }
  }

  /// Workers that each have a node's part of `usable`: evenly, and cores before SMT siblings.
  std::vector<ThreadPlan> node_sets(const Cpus& usable, std::size_t workers) const {
    struct Part {
      ThreadPlan where;
      std::size_t cores = 0;
      std::size_t workers = 0;
    };
    std::vector<int> nodes = nodes_from_caller(machine_, usable);
    std::map<int, std::size_t> room;
    for (const Cpus& core : by_core(usable)) ++room[core.front().node];
    put_fewest_first(nodes, room, workers);
    std::vector<Part> parts;
    for (std::size_t held = 0, i = 0; i < nodes.size() && held < workers; ++i) {
      parts.push_back({thread_on(on_node(usable, nodes[i])), room[nodes[i]]});
      held += room[nodes[i]];
    }
    const auto crowding = [](const Part& part) {
      const auto next = static_cast<double>(part.workers + 1);
      return std::pair(std::max(1.0, next / static_cast<double>(part.where.cpus.size())),
                       next / static_cast<double>(part.cores));
    };
    for (std::size_t i = 0; i < workers; ++i) {
      ++std::ranges::min_element(parts, {}, crowding)->workers;
    }
    std::vector<ThreadPlan> threads;
    for (const Part& part : parts) threads.insert(threads.end(), part.workers, part.where);
    return threads;
  }

  const Machine& machine_;
  std::vector<Claim> claims_;
  std::size_t smt_width_ = 1;
  std::size_t workers_ = 0;     // Of the pools that have had their turn.
  std::map<int, double> load_;  // Workers for each claimed CPU, by id.
};

}  // namespace

std::vector<PoolPlan> plan_compute(const Machine& machine,
                                   const std::vector<ComputeRequest>& requests) {
  std::vector<Claim> claims;
  for (const ComputeRequest& request : requests) {
    const std::size_t workers =
        request.settled != nullptr ? request.settled->threads.size() : request.config->workers;
    claims.push_back(
        {request, distinct(request.allowed, &Cpu::id), workers, "the count is from .workers", {}});
  }
  // Packing tightly shows what is left for the automatic pools; only then is the slack known.
  const Division packed(machine, claims, false);
  claims = packed.claims();
  for (Claim& claim : claims) claim.shares = false;
  const Division spread(machine, claims, true);
  const Division& chosen = spread.pools_sharing() <= packed.pools_sharing() ? spread : packed;

  std::vector<PoolPlan> pools;
  for (const Claim& claim : chosen.claims()) pools.push_back(chosen.plan(claim));
  return pools;
}

}  // namespace bulkhead::detail
