#include "runtime/pools/elastic_pool.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/scheduler/trampoline.hpp"

namespace bulkhead::detail {
namespace {

thread_local const ElasticPool* pool_of_this_thread = nullptr;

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
                    [this] {
                      services().adopt_thread(Role::blocking);
                      this_thread.home.executor = this;
                      pool_of_this_thread = this;
                      call_thread_hook(&Hooks::thread_start);
                    },
                .serve = [this](Runnable& runnable) { serve(runnable); },
                .on_stop = [this] { call_thread_hook(&Hooks::thread_stop); },
                // A suspended job must find a thread even if no new one can be made.
                .expects_work = [this] { return !is_idle(); }}) {
  set_sizes(config, plan.pool(config.name));
  set_rules(Rules::from(config));
  if (config.prestart) threads_.ensure(config.min_threads);
}

void ElasticPool::serve(Runnable& runnable) noexcept {
  ThreadRecord::own()->begin_turn(job_in(runnable.scope));
  const Tracer::Span span(services().probes.tracer, TraceEvent::turn, job_in(runnable.scope),
                          &runnable);
  this_thread.seated = true;
  execute(runnable);
  vacate();
}

void ElasticPool::set_sizes(const BlockingPoolConfig& config, const PoolPlan& plan) noexcept {
  const Locked locked(lock_);
  limits_ = limits_of(config, plan);
  growth_ = config.growth;
  node_.store(plan.threads[0].node, relaxed);
  threads_.set_limits(limits_);
  threads_.move_to(plan.threads[0]);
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

const char* ElasticPool::ensure_thread() noexcept {
  try {
    threads_.ensure(1);
    return nullptr;
  } catch (const std::exception&) {
    return "it has no thread, and the system will not give it one";
  }
}

std::size_t ElasticPool::seats_before_queueing() const noexcept {
  if (growth_ == Growth::before_queueing) return limits_.max;
  return std::clamp<std::size_t>(std::max(limits_.min, threads_.size()), 1, limits_.max);
}

bool ElasticPool::has_queued() const noexcept {
  return !std::ranges::all_of(queued_, &JobList::empty);
}

void ElasticPool::seat(Runnable& runnable) noexcept {
  ++seats_;
  threads_.post(runnable);
}

bool ElasticPool::try_seat(Job& job, std::size_t seats) noexcept {
  if (seats_ >= seats || !active_.try_enter()) return false;
  job.phase.store(Phase::started, seq_cst);
  seat(start(job, true));
  return true;
}

bool ElasticPool::try_admit_locked(Job& job) noexcept {
  if (!has_queued() && try_seat(job, seats_before_queueing())) return true;
  if (!try_enter_waiting()) return try_seat(job, limits_.max);
  enqueue_locked(job);
  return true;
}

void ElasticPool::enqueue_locked(Job& job) noexcept {
  job.phase.store(Phase::queued, seq_cst);
  queued_[job.priority].push_back(job);
  fill_seats_locked();
}

bool ElasticPool::try_seat_queued() noexcept {
  for (const unsigned priority : priority_order(turn_)) {
    Job* job = queued_[priority].pop_front();
    if (job == nullptr) continue;
    if (!try_seat(*job, seats_before_queueing())) {
      queued_[priority].push_front(*job);
      return false;
    }
    waiting_.leave();
    ++turn_;
    return true;
  }
  return false;
}

/// Resumptions and new jobs take turns, so that neither can starve the other.
void ElasticPool::fill_seats_locked() noexcept {
  while (seats_ < limits_.max) {
    const bool resumption_waits = !resumptions_.empty();
    if ((resumption_waits && resumption_first_) || !try_seat_queued()) {
      if (!resumption_waits) return;
      seat(*resumptions_.pop_front());
      resumption_first_ = false;
    } else {
      resumption_first_ = true;
    }
  }
}

void ElasticPool::schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept {
  const Locked locked(lock_);
  for (Runnable* runnable : batch) {
    services().probes.tracer.note(TraceEvent::hand_over, "resume", runnable);
    if (seats_ < limits_.max) {
      seat(*runnable);
    } else {
      resumptions_.push_back(*runnable);
    }
  }
}

bool ElasticPool::schedule_lent(Job& job, bool caller_waits) noexcept {
  // A coroutine that runs in place frees no seat when it suspends.
  const bool caller_keeps_seat = pool_of_this_thread == this && this_thread.home.executor != this;
  const Locked locked(lock_);
  if (seats_ < limits_.max) {
    seat(job);
  } else if (job.extras != nullptr && job.extras->host != nullptr) {
    ResumeTarget{job.extras->host, {}}.schedule(job);
  } else if (caller_waits && caller_keeps_seat) {
    return false;
  } else {
    resumptions_.push_back(job);
  }
  return true;
}

bool ElasticPool::take_back(Job& job) noexcept {
  const Locked locked(lock_);
  if (job.phase.load(relaxed) != Phase::queued) return false;
  queued_[job.priority].remove(job);
  job.phase.store(Phase::started, seq_cst);
  return true;
}

Job* ElasticPool::take_oldest() noexcept {
  const Locked locked(lock_);
  for (unsigned priority = priority_count; priority-- > 0;) {
    if (Job* job = queued_[priority].pop_front()) {
      job->phase.store(Phase::started, seq_cst);
      return job;
    }
  }
  return nullptr;
}

void ElasticPool::add_gauges(Stats& stats) const {
  PoolCore::add_gauges(stats);
  stats.threads = threads_.size();
}

void ElasticPool::add_details(PoolMetrics& metrics) const {
  PoolCore::add_details(metrics);
  const Locked locked(lock_);
  metrics.max_threads = limits_.max;
}

void ElasticPool::for_each_queued(const std::function<void(Job&)>& visit) {
  const Locked locked(lock_);
  for (const JobList& list : queued_) {
    for (Job* job = list.front(); job != nullptr; job = list.after(*job)) visit(*job);
  }
}

void ElasticPool::reconfigure(const BlockingPoolConfig& config) {
  auto rules = Rules::from(config);
  change_to(config, [&](const PoolPlan& plan) {
    if (config.prestart) threads_.ensure(config.min_threads, limits_of(config, plan));
    set_sizes(config, plan);
    set_rules(std::move(rules));
  });
}

void ElasticPool::stop_threads() noexcept {
  threads_.stop();
  const Locked last_visitor_has_left(lock_);
}

}  // namespace bulkhead::detail
