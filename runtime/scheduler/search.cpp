// Where a worker without work looks for some, and in what order.

#include <algorithm>

#include "bulkhead/detail/scheduler/grain.hpp"
#include "runtime/base/futex.hpp"
#include "runtime/scheduler/scheduler.hpp"
#include "runtime/scheduler/worker.hpp"

namespace bulkhead::detail {
namespace {

void count(std::atomic<std::uint64_t>& own) noexcept { own.store(own.load(relaxed) + 1, relaxed); }

}  // namespace

bool Worker::has_shared(const Node& node, bool strict) const noexcept {
  return !node.resumptions[strict].empty() || intake_->has_work({node.index, strict});
}

/// A new job, if resumptions wait and have had their share.
Runnable* Worker::take_job_ahead(Node& node, bool strict) noexcept {
  TurnShare& share = shares_[node.index][strict];
  if (!share.has_had_a_turn() || node.resumptions[strict].empty() ||
      !intake_->has_work({node.index, strict})) {
    return nullptr;
  }
  const std::uint64_t now = rough_ticks();
  Runnable* job = share.is_jobs_turn(now) ? intake_->take({node.index, strict}) : nullptr;
  if (job != nullptr) {
    share.begin_job(now);
    timed_share_ = &share;
  }
  return job;
}

Worker::Found Worker::take_from(Node& node, bool strict) noexcept {
  if (Runnable* job = take_job_ahead(node, strict)) return {.runnable = job, .strict = strict};
  if (Runnable* resumption = node.resumptions[strict].pop()) {
    shares_[node.index][strict].count_resumption();
    counters.resumption_waits.record(*resumption, scheduler_.clock());
    return {.runnable = resumption, .strict = strict};
  }
  return {.runnable = intake_->take({node.index, strict}), .strict = strict};
}

/// A node's queues are left to its own workers for as long as one of them is idle.
Worker::Found Worker::take_remote(Node& node) noexcept {
  if (node.is_deserted()) {
    if (const Found found = take_from(node, true)) return {.runnable = found.runnable};
  }
  return node.has_idle() ? Found{} : take_from(node, false);
}

Worker::Found Worker::take_shared() noexcept {
  // Now and then another node goes first, in case all of its workers are stuck.
  constexpr unsigned remote_period = 61;
  const std::size_t others = node_.nearest.size() - 1;
  if (++turn_ % remote_period == 0 && others != 0) {
    Node& other = *node_.nearest[1 + turn_ / remote_period % others];
    if (const Found found = take_remote(other)) return found;
  }
  const bool strict_first = scheduler_.has_strict_work() && turn_ / 4 % 2 == 0;
  if (const Found found = take_from(node_, strict_first)) return found;
  return scheduler_.has_strict_work() ? take_from(node_, !strict_first) : Found{};
}

/// A steal costs both sides about this long in cache misses, so a fork that its owner takes back
/// sooner is better left alone. The thief's claim then fails.
void Worker::let_ripen() noexcept {
  constexpr std::uint64_t ripe_ticks = 500;
  for (const std::uint64_t start = rough_ticks(); rough_ticks() - start < ripe_ticks;) cpu_relax();
}

void Worker::count_sleep() noexcept { count(counters.sleeps); }

void Worker::count_steal(const Worker& victim) noexcept {
  const bool is_remote = &victim.node_ != &node_;
  const int own_group = cache_group.load(relaxed);
  const bool shares_cache = own_group >= 0 && victim.cache_group.load(relaxed) == own_group;
  count(is_remote      ? counters.remote_steals
        : shares_cache ? counters.cache_steals
                       : counters.node_steals);
  probes_.tracer.note(TraceEvent::steal, is_remote ? "remote steal" : "steal");
}

/// Workers that share this one's cache come first. Each thief starts at a different victim.
Worker::Found Worker::steal_on(Node& node, const Fork* under) noexcept {
  const auto victims = node.workers();
  const int own_group = cache_group.load(relaxed);
  for (const bool same_cache : {true, false}) {
    std::size_t at = victims.empty() ? 0 : (slot_ + turn_) % victims.size();
    for (std::size_t left = victims.size(); left > 0; --left) {
      Worker& victim = *victims[at];
      if (++at == victims.size()) at = 0;
      if (&victim == this || (victim.cache_group.load(relaxed) == own_group) != same_cache)
        continue;
      if (const Found found = steal_from(victim, under)) return found;
    }
  }
  return {};
}

Worker::Found Worker::look_everywhere() noexcept {
  if (const Found found = take_shared()) return found;
  for (Node* node : node_.nearest) {
    if (const Found found = node == &node_ ? Found{} : take_remote(*node)) return found;
    if (const Found found = steal_on(*node, nullptr)) return found;
  }
  return {};
}

Fork* Worker::look_under(const Fork& awaited) noexcept {
  for (Node* node : node_.nearest) {
    if (const Found found = steal_on(*node, &awaited)) return found.fork;
  }
  return nullptr;
}

/// More than this would only get in each other's way.
unsigned Worker::most_spinners() const noexcept {
  return std::max(2U, std::min(node_.serving.load(relaxed), Node::Group::size) / 2);
}

Spin Worker::begin_spin(bool spins, bool is_alone) const noexcept {
  return {spins ? scheduler_.idle_spin() : Duration(), is_alone};
}

}  // namespace bulkhead::detail
