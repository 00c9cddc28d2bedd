// How a worker without work finds some, and when it may sleep instead.

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "bulkhead/detail/scheduler/grain.hpp"
#include "runtime/base/futex.hpp"
#include "runtime/scheduler/scheduler.hpp"
#include "runtime/scheduler/worker.hpp"

namespace bulkhead::detail {
namespace {

void count(std::atomic<std::uint64_t>& own) noexcept { own.store(own.load(relaxed) + 1, relaxed); }

/// A steal costs both sides about this long in cache misses, so a fork that its owner takes back
/// sooner is better left alone. The thief's claim then fails.
void let_ripen() noexcept {
  constexpr std::uint64_t ripe_ticks = 500;
  for (const std::uint64_t start = rough_ticks(); rough_ticks() - start < ripe_ticks;) cpu_relax();
}

/// Paces a search, and ends it after the pool's `idle_spin`.
class Spin {
 public:
  explicit Spin(Duration length, bool is_alone = true) noexcept
      : length_(length), is_alone_(is_alone) {}

  bool again() noexcept {
    if (length_ <= Duration()) return false;
    if (rounds_ == 0 && is_alone_ && is_crowded()) return false;
    if (++rounds_ % rounds_between_yields != 0) {
      for (int i = 0; i < pauses_per_round; ++i) cpu_relax();
      return true;
    }
    const TimePoint now = std::chrono::steady_clock::now();
    if (rounds_ == rounds_between_yields) until_ = length_.after(now);
    // The thread that will bring work may be waiting for this very CPU.
    sched_yield();
    // A lone searcher is relied on, so one that a busy neighbour keeps off its CPU delays work that
    // a sleeper would have been woken for. Such a worker sleeps at once for a while, and for longer
    // each time that the neighbour is still there.
    const TimePoint back = std::chrono::steady_clock::now();
    if (back - now > long_absence) {
      crowded_until = back + penalty;
      penalty = std::min(2 * penalty + long_absence, longest_penalty);
    } else {
      penalty -= penalty / 8;
    }
    return back < until_;
  }

 private:
  static bool is_crowded() noexcept {
    if (crowded_until != TimePoint() && crowded_until <= std::chrono::steady_clock::now()) {
      crowded_until = {};
    }
    return crowded_until != TimePoint();
  }

  static inline constinit thread_local TimePoint crowded_until{};
  static inline constinit thread_local std::chrono::nanoseconds penalty{};
  static constexpr std::chrono::nanoseconds long_absence = std::chrono::milliseconds(1);
  static constexpr std::chrono::nanoseconds longest_penalty = std::chrono::milliseconds(200);
  static constexpr int pauses_per_round = 2;
  static constexpr unsigned rounds_between_yields = 32;

  Duration length_;
  bool is_alone_;
  TimePoint until_;
  unsigned rounds_ = 0;
};

}  // namespace

bool Worker::has_shared(const Node& node, bool strict) const noexcept {
  return !node.resumptions[strict].empty() || intake_->has_work({node.index, strict});
}

bool Worker::may_take_shared() const noexcept {
  return std::ranges::any_of(node_.nearest, [&](Node* node) {
    const bool own = node == &node_;
    return ((own || node->is_deserted()) && has_shared(*node, true)) ||
           ((own || !node->has_idle()) && has_shared(*node, false));
  });
}

/// A new job, if resumptions wait and have had their share.
Runnable* Worker::take_job_ahead(Node& node, bool strict) noexcept {
  TurnShare& share = shares_[node.index][strict];
  if (!share.has_had_turns() || node.resumptions[strict].empty()) return nullptr;
  if (!intake_->has_work({node.index, strict})) {
    share.pass();
    return nullptr;
  }
  const std::uint64_t now = rough_ticks();
  Runnable* job = share.has_had_time(now) ? intake_->take({node.index, strict}) : nullptr;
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

/// The acquires of `confined_`, here and below, pair with the store in `adopt`.
bool Worker::may_steal_from(const Worker& victim) const noexcept {
  return &victim.node_ == &node_ || !victim.confined_.load(acquire);
}

/// With `under`, only forks that descend from it.
Worker::Found Worker::steal_from(Worker& victim, const Fork* under) noexcept {
  Found found;
  auto allowed = [&] {
    found.strict = victim.confined_.load(acquire);
    return !found.strict || &victim.node_ == &node_;
  };
  if (under == nullptr || victim.ancestry_.contains(under)) {
    found.fork = victim.forks.steal([&] {
      let_ripen();
      stolen_under_ = victim.ancestry_.copy(1);
      return allowed() && (under == nullptr || victim.ancestry_.contains(under));
    });
    stolen_under_[0] = found.fork;
  }
  if (!found && under == nullptr) found.runnable = victim.runnables.steal(allowed);
  if (found) count_steal(victim);
  return found;
}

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

/// Whether there is work that this worker may run. Its intent to sleep must be visible already.
bool Worker::last_look(const Fork* under) noexcept {
  auto any_victim = [&](auto&& test) {
    return std::ranges::any_of(node_.nearest, [&](const Node* node) {
      return std::ranges::any_of(node->workers(), [&](Worker* victim) {
        return victim != this && (under == nullptr || victim->ancestry_.contains(under)) &&
               test(*victim);
      });
    });
  };
  bool needs_heavy_fence = false;
  any_victim([&](Worker& victim) {
    // A worker that is confined elsewhere arms its flag again when it leaves that job.
    if (may_steal_from(victim)) needs_heavy_fence |= victim.demand.request();
    return false;
  });
  if (needs_heavy_fence) NativeSync::heavy_fence();

  if (any_victim([&](const Worker& victim) {
        const bool has_work =
            !victim.forks.empty() || (under == nullptr && !victim.runnables.empty());
        return has_work && may_steal_from(victim);
      })) {
    return true;
  }
  return under == nullptr && (is_retiring() || may_take_shared());
}

/// The last searcher has stopped, and producers may have relied on it.
void Worker::pass_search_on() noexcept {
  NativeSync::fence();  // Pairs with the producer's, as in `IdleGroup::sleep_unless`.
  if (!scheduler_.has_sleepers(node_, false)) return;
  for (Node* node : node_.nearest) {
    for (const bool strict : {true, false}) {
      const bool has_work = has_shared(*node, strict) ||
                            std::ranges::any_of(node->workers(), [&](const Worker* other) {
                              return (!other->forks.empty() || !other->runnables.empty()) &&
                                     other->confined_.load(relaxed) == strict;
                            });
      // A searcher that was called for work that anyone may take inherits the whole duty.
      if (has_work && scheduler_.announce(*node, strict) && !strict) return;
    }
  }
}

Worker::Found Worker::search() noexcept {
  demand.arm();
  // More searchers than this would only get in each other's way.
  const unsigned members = std::min(node_.serving.load(relaxed), Node::Group::size);
  bool spins = group().begin_search(member()) <= std::max(2U, members / 2);
  Found found;
  while (!found && !is_retiring()) {
    Spin spin(spins ? scheduler_.idle_spin() : Duration(), group().has_one_searcher());
    do {
      found = look_everywhere();
    } while (!found && !is_retiring() && spin.again());
    if (found) break;
    const Tracer::Span span(probes_.tracer, TraceEvent::sleep);
    group().sleep_unless(member(), [this] {
      const bool has_work = last_look(nullptr);
      if (!has_work) count(counters.sleeps);
      return has_work;
    });
    spins = true;
  }
  if (group().end_search(member())) pass_search_on();
  return found;
}

/// Null once `awaited` is done.
Fork* Worker::search_under(Fork& awaited) noexcept {
  for (Spin spin(scheduler_.idle_spin()); !awaited.latch.is_open();) {
    for (Node* node : node_.nearest) {
      if (const Found found = steal_on(*node, &awaited)) return found.fork;
    }
    if (!spin.again()) {
      const Tracer::Span span(probes_.tracer, TraceEvent::sleep);
      record_->rest(ThreadSnapshot::joining);
      awaited.latch.sleep_unless([&] { return last_look(&awaited); });
      record_->work();
      spin = Spin(scheduler_.idle_spin());
    }
  }
  return nullptr;
}

}  // namespace bulkhead::detail
