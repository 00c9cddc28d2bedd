#include "runtime/observation/watchdog.hpp"

#include <algorithm>
#include <sstream>

#include "runtime/base/futex.hpp"
#include "runtime/base/number_text.hpp"
#include "runtime/base/text.hpp"
#include "runtime/observation/kernel_view.hpp"
#include "runtime/observation/printing.hpp"

namespace bulkhead::detail {
namespace {

using Kind = Alert::Kind;

/// Rises with everything that begins or ends.
std::uint64_t work_done(const Stats& stats) noexcept {
  return stats.submitted + stats.ok + stats.failed + stats.rejected + stats.timed_out +
         stats.cancelled;
}

}  // namespace

Watchdog::Watchdog(Services& services, SettingsStore& store, Pools pools, Watch settings)
    : services_(services),
      store_(store),
      settings_(std::move(settings)),
      follower_(services, store, pools),
      next_log_(settings_.log_every.after(TimePoint::clock::now())) {
  for (ManagedPool* pool : pools) pools_.push_back({.pool = pool});
  thread_ = Thread(services.placer,
                   {.pool = "bh-watch", .where = {}, .nice = {}, .is_witness = true}, [this] {
                     services_.adopt_thread(Role::callback);
                     run();
                   });
}

void Watchdog::stop() noexcept {
  stopping_.store(1, seq_cst);
  NativeSync::wake(stopping_);
  services_.probes.watchdog.wake();
  thread_.join();
}

void Watchdog::run() noexcept {
  using namespace std::chrono_literals;
  const Duration period = std::clamp<std::chrono::nanoseconds>(
      std::min(settings_.stall_after.chrono() / 4, settings_.log_every.chrono()), 1ms, 250ms);
  for (;;) {
    services_.probes.watchdog.sleep_unless([this] { return is_lively(); });
    const TimePoint due = period.after(TimePoint::clock::now());
    do {
      if (stopping_.load(relaxed) != 0) return;
    } while (futex_wait_until(stopping_, 0, due));
    try {
      const TimePoint now = TimePoint::clock::now();
      for (Watched& watched : pools_) watch_queue(watched, now);
      watch_workers(now);
      watch_process(now);
      log_pools(now);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next look may succeed
    }
  }
}

/// Whether the next look could find anything to tell.
bool Watchdog::is_lively() const noexcept {
  if (stopping_.load(seq_cst) != 0 || owes_look_at_process_) return true;
  return std::ranges::any_of(pools_, [&](const Watched& watched) {
    const Stats stats = watched.pool->stats();
    const Pressure pressure = watched.pool->pressure();
    const bool owes_alert =
        settings_.on_alert && stats.rejected != watched.rejections_told &&
        watched.quiet_until[static_cast<std::size_t>(Kind::rejections)] != never;
    return work_done(stats) != work_done(watched.stats) || owes_alert ||
           (pressure.due != 0 && stats.active != 0) ||
           (pressure.due != 0) != (watched.queueing_since != never) ||
           pressure.is_full != (watched.full_since != never) ||
           (next_log_ != never && work_done(stats) != watched.work_logged) ||
           (watched.pool->kind() == PoolKind::cpu &&
            services_.placer.registry().is_any_working(watched.pool->name()));
  });
}

void Watchdog::watch_queue(Watched& watched, TimePoint now) {
  const Stats before = std::exchange(watched.stats, watched.pool->stats());
  const Stats& stats = watched.stats;
  const Pressure pressure = watched.pool->pressure();
  watch_bound(watched, pressure, stats.ok + stats.failed != before.ok + before.failed, now);
  const bool overflowed =
      std::exchange(watched.overflows, pressure.overflows) != pressure.overflows;
  {
    const std::lock_guard locked(lock_);
    watched.queueing_since = pressure.due != 0 ? std::min(watched.queueing_since, now) : never;
    watched.full_since = pressure.is_full || overflowed ? std::min(watched.full_since, now) : never;
  }
  if (!settings_.on_alert) return;

  const std::string& pool = watched.pool->name();
  const std::uint64_t due = stats.queued - stats.delayed;
  const auto has_reached = [&](double level) {
    return pressure.has_queue && due != 0 &&
           static_cast<double>(due) >= level * static_cast<double>(pressure.capacity);
  };
  const Kind level = has_reached(settings_.alarm_level) ? Kind::queue_alarm : Kind::queue_warning;
  if (has_reached(settings_.warning_level) && may_raise(watched, level, now)) {
    raise({level, pool, "", due,
           "has " + std::to_string(due) + " of " + std::to_string(pressure.capacity) +
               " places taken"});
  }
  const std::uint64_t rejections = stats.rejected - watched.rejections_told;
  if (rejections != 0 && may_raise(watched, Kind::rejections, now)) {
    watched.rejections_told = stats.rejected;
    raise({Kind::rejections, pool, "", rejections, "has rejected " + std::to_string(rejections)});
  }
}

/// Says once, each time that it happens, that a bound holds the pool still.
void Watchdog::watch_bound(Watched& watched, const Pressure& pressure, bool has_moved,
                           TimePoint now) {
  if (has_moved || pressure.due == 0 || !pressure.bound) {
    watched.held_since = never;
    watched.has_told_of_hold = false;
    return;
  }
  watched.held_since = std::min(watched.held_since, now);
  if (watched.has_told_of_hold || now < settings_.stall_after.after(watched.held_since)) return;
  watched.has_told_of_hold = true;
  services_.reporter.log("pool " + in_quotes(watched.pool->name()) + " has finished no job for " +
                         rounded_time(now - watched.held_since) +
                         " while others wait: it is at its " + pressure.bound->name + " of " +
                         std::to_string(pressure.bound->value));
}

void Watchdog::watch_workers(TimePoint now) {
  if (settings_.stall_after == Duration::never()) return;
  std::map<int, Turn> earlier = std::exchange(turns_, {});
  for (const ThreadSnapshot& thread : services_.placer.registry().snapshots()) {
    const auto watched = std::ranges::find_if(pools_, [&](const Watched& one) {
      return one.pool->kind() == PoolKind::cpu && one.pool->name() == thread.pool;
    });
    if (watched == pools_.end() || thread.doing != ThreadSnapshot::working) continue;
    const auto before = earlier.find(thread.id);
    if (before != earlier.end() && before->second.number == thread.turn) {
      watch_turn(*watched, thread, turns_.insert(*before).first->second, now);
    } else {
      turns_.emplace(thread.id, Turn{.number = thread.turn, .looks = {now, thread.cpu_time}});
    }
  }
}

void Watchdog::watch_turn(Watched& watched, const ThreadSnapshot& worker, Turn& turn,
                          TimePoint now) {
  const KernelView kernel(worker.id);
  turn.looks.add({.time = now,
                  .cpu_time = worker.cpu_time,
                  .is_asleep = kernel.is_asleep,
                  .waits_for_lock = kernel.is_asleep && is_waiting_for_lock(worker.id)});
  const bool is_blocked = turn.looks.is_blocked();
  const Kind kind = is_blocked ? Kind::worker_blocked : Kind::worker_computing;
  bool& told = turn.told[static_cast<std::size_t>(kind)];
  if (told || now < settings_.stall_after.after(turn.looks.since())) return;
  // A long computation that holds nobody up is what a compute pool is for.
  if (!is_blocked && !settings_.on_alert && watched.pool->pressure().due == 0) return;

  const std::optional<RunningJob> job = watched.pool->find_running(worker.job);
  if (!job || !may_raise(watched, kind, now)) return;
  told = true;
  std::string text = "has lost worker " + printable(worker.name) + " for " +
                     rounded_time(now - turn.looks.since()) + " to " + job_label(job->name) +
                     context_label(job->context.entries());
  if (!is_blocked) {
    text += ", which is computing";
  } else {
    text += ", which is blocked in the kernel";
    if (!kernel.function.empty()) text += " (" + printable(kernel.function) + ')';
    text += ": move the call to a blocking pool";
  }
  raise({kind, watched.pool->name(), job->name, watched.stats.queued, std::move(text)});
}

/// This reads files, so it keeps its own pace however often the pools are sampled.
void Watchdog::watch_process(TimePoint now) {
  owes_look_at_process_ = now < next_look_at_process_;
  if (owes_look_at_process_) return;
  next_look_at_process_ = now + std::chrono::milliseconds(200);
  owes_look_at_process_ = !follower_.look();
  if (settings_.stall_after == Duration::never()) return;
  for (const StrayThreads::Stray& stray : strays_.look(store_.plan())) {
    Watched& watched =
        *std::ranges::find(pools_, stray.pool, [](const Watched& one) { return one.pool->name(); });
    if (!may_raise(watched, Kind::stray_thread, now)) continue;
    strays_.mark_told(stray);
    raise({Kind::stray_thread, stray.pool, "", 0,
           "shares a worker's CPU " + std::to_string(stray.cpu) + " with thread " +
               in_quotes(stray.name) + " (" + std::to_string(stray.id) +
               "), which may run nowhere else: if a job started it, do that under "
               "bulkhead::Unpinned"});
  }
  owes_look_at_process_ |= strays_.has_suspect();
}

void Watchdog::log_pools(TimePoint now) {
  if (now < next_log_) return;
  next_log_ = settings_.log_every.after(now);
  for (std::size_t i = 0; i < pools_.size(); ++i) {
    const std::uint64_t work = work_done(pools_[i].stats);
    if (std::exchange(pools_[i].work_logged, work) == work) continue;
    std::ostringstream line;
    line << metrics_of(i);
    services_.reporter.log(line.str());
  }
}

bool Watchdog::may_raise(Watched& watched, Kind kind, TimePoint now) const noexcept {
  TimePoint& quiet_until = watched.quiet_until[static_cast<std::size_t>(kind)];
  if (now < quiet_until) return false;
  quiet_until = settings_.repeat_after.after(now);
  return true;
}

void Watchdog::raise(Alert alert) const {
  if (stopping_.load(relaxed) != 0) return;  // An earlier alert may have ended the runtime.
  alert.text = "pool " + in_quotes(alert.pool) + ' ' + alert.text;
  if (!settings_.on_alert) return services_.reporter.log(alert.text);
  call_hook(services_.reporter, alert.pool, "on_alert", [&] { settings_.on_alert(alert); });
}

PoolMetrics Watchdog::metrics_of(std::size_t pool) const {
  const Watched& watched = pools_[pool];
  PoolMetrics metrics = watched.pool->metrics();
  const Pressure pressure = watched.pool->pressure();
  const TimePoint now = TimePoint::clock::now();
  const std::lock_guard locked(lock_);
  // The last sample may be a period old.
  if (pressure.due != 0) metrics.queueing_for = now - std::min(watched.queueing_since, now);
  if (pressure.is_full || metrics.stats.queued + metrics.stats.active != 0) {
    metrics.full_for = now - std::min(watched.full_since, now);
  }
  return metrics;
}

}  // namespace bulkhead::detail
