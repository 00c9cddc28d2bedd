// When a worker takes over what waits in the run queues of another.

#include <algorithm>
#include <utility>

#include "bulkhead/detail/base/rough_ticks.hpp"
#include "runtime/scheduler/scheduler.hpp"
#include "runtime/scheduler/worker.hpp"

namespace bulkhead::detail {
namespace {

/// A task that wakes another mostly suspends at once, and then its own worker is the best to run
/// the other. Each look at its queues costs that worker a cache miss, too. So an idle worker lets
/// this many `rough_ticks` pass between looks, and more each time that it was not needed.
constexpr std::uint64_t shortest_pause = 1'500;
constexpr std::uint64_t longest_pause = 12'000;
/// The idle workers of all groups would crowd one victim, so each group seldom looks beyond itself.
constexpr unsigned looks_per_far_look = 8;
/// A busy worker takes a victim for stuck once nothing has left its queues for this long.
constexpr std::uint64_t ticks_until_stuck = 30'000;
/// One on another node gets longer, or any long job would draw that node's work away from it.
constexpr std::uint64_t ticks_until_remotely_stuck = 30'000'000;
/// A backlog that is worth sharing at once.
constexpr std::uint64_t long_backlog = 32;

}  // namespace

/// For an idle worker. True if it has moved work to its own run queues.
bool Worker::steal_kept() noexcept {
  const std::uint64_t now = rough_ticks();
  const bool is_first_look = looks_ == 0;
  if (!is_first_look && now - ripening_.since < pause_) return false;
  const Watch before = std::exchange(ripening_, {.since = now});
  if (is_first_look) {
    pause_ = shortest_pause;
  } else if (before.victim != nullptr) {
    const Watch seen = watch(*before.victim, now);
    const bool has_waited = seen.look.taken < before.look.taken + before.look.length;
    // One piece is the victim's own next. While other thieves see to it, crumbs are left to them.
    const bool is_worth_it = seen.steals == before.steals ? has_waited || seen.look.length > 1
                                                          : seen.look.length >= long_backlog / 2;
    if (is_worth_it && steal_waiting(*seen.victim)) return true;
    const bool is_moving = seen.look.taken != before.look.taken;
    pause_ = is_moving ? std::min(2 * pause_, longest_pause) : shortest_pause;
    const bool works_alone = is_moving && seen.steals == before.steals;
    if (works_alone ? is_watcher_of(*seen.victim) : seen.look.length != 0) ripening_ = seen;
  }

  if (is_first_look || ++near_looks_ >= looks_per_far_look * group().searcher_count()) {
    near_looks_ = 0;
    for (Node* node : node_.nearest) {
      if (node == &node_ || !node->has_idle()) choose_victim(node->workers(), before.victim, now);
    }
  } else {
    const auto from_own = node_.workers().subspan(std::size_t{group_index()} * Node::Group::size);
    choose_victim(from_own.first(std::min<std::size_t>(from_own.size(), Node::Group::size)),
                  before.victim, now);
  }
  return ripening_.look.length >= long_backlog && steal_waiting(*ripening_.victim);
}

/// Whether this is the one searcher that stays with a victim who keeps up with its own pushes. If
/// none did, each push would wake a sleeper.
bool Worker::is_watcher_of(const Worker& victim) const noexcept {
  const bool is_nearest = &victim.group() == &group() || !victim.group().has_idle();
  return is_nearest && group().searcher_count() == 1 && scheduler_.idle_spin() > Duration() &&
         !Spin::is_crowded();
}

/// Unless its victim has work to spare, watches one of `workers` that has some waiting, but not
/// `watched`, which it has just seen. It starts from a different one each time, and so comes to
/// each.
void Worker::choose_victim(std::span<Worker* const> workers, const Worker* watched,
                           std::uint64_t now) noexcept {
  for (std::size_t i = 0; i < workers.size() && ripening_.look.length < 2; ++i) {
    Worker* victim = workers[(slot_ + turn_ + i) % workers.size()];
    if (victim == this || victim == watched) continue;
    if (const Watch seen = watch(*victim, now); seen.look.length != 0) ripening_ = seen;
  }
}

/// Goes round all the workers of the pool, one at each call. Null for itself.
Worker* Worker::next_patrolled() noexcept {
  const std::size_t nodes = node_.nearest.size();
  const auto workers = node_.nearest[patrols_ % nodes]->workers();
  Worker* next = workers.empty() ? nullptr : workers[(slot_ + patrols_ / nodes) % workers.size()];
  ++patrols_;
  return next != this ? next : nullptr;
}

/// For a busy worker: fires its timers, and helps a worker that is stuck or has far more to do.
/// Gives the time at which it began.
std::uint64_t Worker::patrol() noexcept {
  const std::uint64_t now = rough_ticks();
  patrol_pace_.begin(now);
  timers_.attend();
  if (now - patrolled_.since < ticks_until_stuck) return now;
  if (Worker* victim = patrolled_.victim) {
    const auto [taken, length] = look_at(*victim);
    const bool is_near = &victim->node_ == &node_;
    const bool is_stuck = patrolled_.look.length != 0 && taken == patrolled_.look.taken;
    if (is_stuck && !is_near && now - patrolled_.since < ticks_until_remotely_stuck) return now;
    const bool has_more = is_near && length > 2 * look_at(*this).length + 2;
    if ((is_stuck || has_more) && steal_waiting(*victim)) pass_search_on();
  }
  Worker* next = next_patrolled();
  patrolled_ = next != nullptr ? watch(*next, now) : Watch{};
  return now;
}

}  // namespace bulkhead::detail
