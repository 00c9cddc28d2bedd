// Where a worker without work looks for some, and in what order.

#include <algorithm>

#include "bulkhead/detail/base/rough_ticks.hpp"
#include "runtime/base/futex.hpp"
#include "runtime/scheduler/scheduler.hpp"
#include "runtime/scheduler/worker.hpp"

namespace bulkhead::detail {
namespace {

/// So few that a node stays a preference however busy all are.
constexpr unsigned turns_per_remote_look = 61;

void count(std::atomic<std::uint64_t>& own) noexcept { own.store(own.load(relaxed) + 1, relaxed); }

}  // namespace

bool Worker::has_shared(const Node& node, bool strict) const noexcept {
  return node.any_inlet(strict, group_index(), [&](Inlet inlet) {
    return !node.resumptions[inlet.index].empty() || intake_->has_work(inlet);
  });
}

/// A new job, if the resumptions have had their share of the time.
[[gnu::noinline]] Runnable* Worker::take_job_ahead(Inlet inlet, TurnShare& share) noexcept {
  const std::uint64_t now = rough_ticks();
  Runnable* job = share.is_jobs_turn(now) ? intake_->take(inlet) : nullptr;
  if (job != nullptr) {
    share.begin_job(now);
    timed_share_ = &share;
  }
  return job;
}

/// At home, the resumptions of the inlet and those of the run queue take turns.
template <bool IsHome>
[[gnu::always_inline]] inline Runnable* Worker::take_from(Inlet inlet, ResumptionQueue& injected,
                                                          TurnShare& share) noexcept {
  const bool has_own = IsHome && !run_queues.empty(WorkKind::resumption);
  const bool has_injected = !injected.empty();
  if (!has_own && !has_injected) return intake_->take(inlet);
  if (share.has_had_a_turn() && intake_->has_work(inlet)) {
    if (Runnable* job = take_job_ahead(inlet, share)) return job;
  }
  Runnable* resumption = nullptr;
  if (has_injected && has_own) was_inlets_turn_ = !was_inlets_turn_;
  if (has_injected && (!has_own || was_inlets_turn_)) resumption = injected.pop();
  if (resumption == nullptr && has_own) resumption = run_queues.pop(WorkKind::resumption);
  if (resumption == nullptr) return intake_->take(inlet);
  share.count_resumption();
  counters.resumption_waits.record(*resumption, timers_);
  return resumption;
}

Runnable* Worker::take_at_home() noexcept {
  return take_from<true>(home_, home_resumptions_, home_share_);
}

Worker::Found Worker::take_from(Inlet inlet) noexcept {
  if (inlet == home_) return {take_at_home()};
  ResumptionQueue& injected = scheduler_.node(inlet.node).resumptions[inlet.index];
  const bool strict = inlet.is_strict();
  return {.runnable = take_from<false>(inlet, injected, shares_[inlet.node][strict]),
          .strict = strict};
}

/// From an inlet other than its home. Another node's are left to that node's workers for as long as
/// one of them is idle.
Worker::Found Worker::take_on(Node& node) noexcept {
  Found found;
  if (&node != &node_) {
    if (node.is_deserted()) found.runnable = take_from({node.index, Inlet::strict}).runnable;
    if (found || node.has_idle()) return found;
  }
  node.any_inlet(false, group_index() + patrols_, [&](Inlet inlet) {
    return inlet != home_ && static_cast<bool>(found = take_from(inlet));
  });
  return found;
}

/// From its run queues, its home and its node's strict inlet.
Worker::Found Worker::take_near() noexcept {
  ++turn_;
  if (!scheduler_.has_strict_work()) [[likely]] {
    return {take_at_home()};
  }
  const Inlet strict{node_.index, Inlet::strict};
  const bool strict_first = turn_ / 4 % 2 == 0;
  if (const Found found = take_from(strict_first ? strict : home_)) return found;
  return take_from(strict_first ? home_ : strict);
}

/// Other inlets and nodes, in case all of their workers are stuck. Their work counts as a job that
/// goes ahead of the resumptions at home, and gets every other such turn.
[[gnu::noinline]] Worker::Found Worker::take_on_patrol() noexcept {
  const std::uint64_t now = patrol();
  const bool has_resumptions =
      !run_queues.empty(WorkKind::resumption) || !home_resumptions_.empty();
  if (has_resumptions && !home_share_.is_jobs_turn(now)) {
    patrol_pace_.make_due();
    return {};
  }
  if (std::exchange(was_away_, false)) return {};
  Found found = take_on(node_);
  const std::size_t others = node_.nearest.size() - 1;
  if (!found && others != 0 && turn_ - remote_turn_ >= turns_per_remote_look) {
    remote_turn_ = turn_;
    found = take_on(*node_.nearest[1 + remote_looks_++ % others]);
  }
  if (found) {
    was_away_ = true;
    home_share_.begin_job(now);
    timed_share_ = &home_share_;
  }
  return found;
}

/// What a busy worker goes on with.
Worker::Found Worker::take_next() noexcept {
  if (patrol_pace_.is_due()) [[unlikely]] {
    if (const Found found = take_on_patrol()) return found;
  }
  if (const Found found = take_near()) return found;
  return timers_.attend() ? take_near() : Found{};
}

/// A steal costs both sides about this long in cache misses, so a fork that its owner takes back
/// sooner is better left alone. The thief's claim then fails.
void Worker::let_ripen(const Worker& victim) noexcept {
  constexpr std::uint64_t ripe_ticks = 350;
  if (!victim.notice_.has_invited(victim.forks)) pause_for(ripe_ticks);
  claimed_at_ = rough_ticks();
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
Worker::Found Worker::steal_on(Node& node, const ForkLatch<>* under, std::size_t groups) noexcept {
  const int own_group = cache_group.load(relaxed);
  Found found = take_set_aside(node, under);
  if (found) return found;
  for (const bool same_cache : {true, false}) {
    const auto steals = [&](Worker& victim) {
      if (under != nullptr && under->is_open()) return true;  // The rest would keep the joiner.
      if (&victim == this || (victim.cache_group.load(relaxed) == own_group) != same_cache)
        return false;
      return static_cast<bool>(found = steal_from(victim, under));
    };
    if (any_busy_worker(node, group_index(), groups, slot_ + turn_, steals)) break;
  }
  if (found) counters.stole_at.store(rough_ticks(), relaxed);
  return found;
}

Worker::Found Worker::look_everywhere() noexcept {
  timers_.attend();
  if (const Found found = take_near()) return found;
  // A group's searchers take turns at looking beyond it, which costs them and their victims most.
  if (looks_ % (4 * group().searcher_count()) != 0) {
    if (const Found found = steal_on(node_, nullptr, 1)) return found;
  } else {
    for (Node* node : node_.nearest) {
      if (const Found found = take_on(*node)) return found;
      if (const Found found = steal_on(*node, nullptr, every_group)) return found;
    }
  }
  if (const Found found = steal_kept() ? take_near() : Found{}) return found;
  if (looks_++ == 0) intake_->note_idle();
  return {};
}

Fork* Worker::look_under(const ForkLatch<>& awaited) noexcept {
  for (Node* node : node_.nearest) {
    if (const Found found = steal_on(*node, &awaited, every_group)) return found.fork;
  }
  return nullptr;
}

/// More than this would only get in each other's way.
unsigned Worker::most_spinners() const noexcept {
  if (wait_forecast_.expects_long()) return 0;
  if (has_run_fork_) return Node::Group::size;  // Loops come one after another.
  return std::max(2U, std::min(node_.serving.load(relaxed), Node::Group::size) / 2);
}

Spin Worker::begin_spin(bool spins, bool is_alone) const noexcept {
  return {spins ? scheduler_.idle_spin() : Duration(), is_alone};
}

}  // namespace bulkhead::detail
