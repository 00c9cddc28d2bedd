#include "io/io_core.hpp"

#include <algorithm>
#include <thread>

#include "bulkhead/detail/base/assert.hpp"
#include "io/appends.hpp"
#include "io/reactor.hpp"
#include "io/ring_dealer.hpp"
#include "io/socket_core.hpp"
#include "runtime/topology/layout.hpp"

namespace bulkhead::detail {
namespace {

Status own_stop(const OperationCore& op) noexcept {
  const Status stop = op.scope != nullptr ? op.scope->stop_reason() : Status::ok;
  const bool is_closed = is_cancelled_by_close(op) && op.descriptor->is_closed();
  return stop == Status::ok && is_closed ? Status::cancelled : stop;
}

}  // namespace

struct IoCore::Reactors {
  explicit Reactors(std::size_t for_sockets) : for_sockets(for_sockets), dealer(for_sockets) {}

  std::vector<Placed<Reactor>> all;
  std::vector<std::uint16_t> nodes;  // Of each, as an `Affinity::node`.
  // By `Affinity::node`: indices into `all`.
  std::vector<std::vector<std::size_t>> nearest;
  std::vector<std::vector<std::size_t>> nearest_for_sockets;
  const std::size_t for_sockets;  // The first so many take them.
  RingDealer dealer;
};

IoCore::IoCore(const RuntimeParts& runtime, const IoPoolConfig& config, const Plan& plan)
    : ManagedPool(runtime, config.name, PoolKind::io),
      machine_(plan.machine),
      is_strict_(settings().config().strict),
      spawners_(services().placer,
                {.pool = "bh-spawn", .where = {}, .nice = {}, .runs_user_code = false},
                {.min = 1, .max = 4, .keep_alive = Duration::never()},
                {.on_start = [this] { services().adopt_thread(Role::service); },
                 .serve = [](Runnable& launch) { launch.run(launch); }}) {
  prepare_appends();
  sets_.reserve(1);
  replace(start_reactors(config, plan.pool(config.name)));
}

IoCore::~IoCore() { stop_threads(); }

std::unique_ptr<IoCore::Reactors> IoCore::start_reactors(const IoPoolConfig& config,
                                                         const PoolPlan& plan) {
  const std::size_t for_sockets = plan.threads.size() - plan.file_threads;
  auto set = std::make_unique<Reactors>(for_sockets);
  const bool must_have_ring = is_strict_ || config.backend == IoBackend::io_uring;
  for (const ThreadPlan& where : plan.threads) {
    const ThreadSpec spec{.pool = name(),
                          .where = where,
                          .nice = plan.nice,
                          .stack_size = config.stack_size,
                          .runs_user_code = false};
    set->all.push_back(make_placed<Reactor>(services().placer, where.node, *this, config, spec,
                                            must_have_ring, machine_.is_this_host));
    const auto node = std::ranges::find(machine_.nodes, where.node, &Machine::Node::id);
    set->nodes.push_back(static_cast<std::uint16_t>(node - machine_.nodes.begin()));
  }
  for (const Machine::Node& node : machine_.nodes) {
    const auto how_far = [&](const ThreadPlan& where) {
      return where.node == node.id ? -1 : distance(machine_, node.id, where.node);
    };
    const int least = how_far(*std::ranges::min_element(plan.threads, {}, how_far));
    std::vector<std::size_t>& nearest = set->nearest.emplace_back();
    for (std::size_t i = 0; i < plan.threads.size(); ++i) {
      if (how_far(plan.threads[i]) == least) nearest.push_back(i);
    }
    set->nearest_for_sockets.emplace_back(nearest.begin(),
                                          std::ranges::lower_bound(nearest, for_sockets));
  }
  return set;
}

/// `sets_` must have room for `next`.
void IoCore::replace(std::unique_ptr<Reactors> next) noexcept {
  BULKHEAD_ASSERT(!next || sets_.size() < sets_.capacity());
  note_release(&current_);
  const Reactors* old = current_.exchange(next.get(), seq_cst);
  threads_.store(next ? next->all.size() : 0, relaxed);
  depth_.store(next ? static_cast<std::int64_t>(next->all.size() * next->all[0]->depth()) : 0,
               relaxed);
  if (next) {
    const bool all_have_rings = std::ranges::all_of(next->all, &Reactor::has_ring);
    backend_.store(all_have_rings ? IoBackend::io_uring : IoBackend::fallback, relaxed);
    sets_.push_back(std::move(next));
  }
  if (old == nullptr) return;
  for (const Routing& shard : routing_.in_use()) {
    while (shard.threads.load(seq_cst) != 0) std::this_thread::yield();
    note_acquire(&shard);
  }
  for (const Placed<Reactor>& reactor : old->all) reactor->give(Reactor::retire);
}

std::size_t IoCore::choose_reactor(Reactors& set, OperationCore& op) const noexcept {
  if (set.all.size() == 1) return 0;
  Affinity& affinity = op.target.affinity;
  // The caller may belong to another runtime, with other nodes.
  const std::size_t node = affinity.node < set.nearest.size() ? affinity.node : 0;
  const auto& nearest = (may_await_peer(op) ? set.nearest_for_sockets : set.nearest)[node];
  // Waiters on one descriptor take turns, which they can do only in one reactor.
  if (may_await_peer(op) && !is_on_socket(op)) {
    return nearest[static_cast<unsigned>(op.fd) % nearest.size()];
  }
  if (!is_on_socket(op)) {
    constexpr unsigned run_length = 16;  // Long enough to make a batch.
    static constinit thread_local unsigned submitted = 0;
    return nearest[(own_shard() + submitted++ / run_length) % nearest.size()];
  }
  // Either of two threads that race here may have its way, so the ring orders no memory.
  SocketCore& socket = socket_of(op);
  std::size_t ring = socket.ring.load(relaxed);
  if (ring >= set.for_sockets) {
    ring = set.dealer.deal(nearest, !affinity.strict);
    socket.ring.store(ring, relaxed);
  }
  const JobIdentity* job = job_in(op.scope);
  const bool is_ours = job != nullptr && &job->environment().services() == &services();
  if (socket.is_accepted && is_ours && !affinity.strict && set.nodes[ring] < set.nearest.size()) {
    affinity.node = set.nodes[ring];
  }
  return ring;
}

bool IoCore::route(OperationCore& op) noexcept {
  Routing& shard = routing_.own();
  shard.threads.fetch_add(1, seq_cst);
  Reactors* set = current_.load(seq_cst);
  if (set != nullptr) {
    note_acquire(&current_);
    set->all[choose_reactor(*set, op)]->submit(op);  // `op` may be gone from here on.
  }
  note_release(&shard);
  shard.threads.fetch_sub(1, release);  // Pairs with `replace`.
  return set != nullptr;
}

/// While the whole runtime shuts down, IO outlasts its jobs: only their own stops end their
/// operations, so shielded work can finish. A scope outlives the operations inside it.
bool IoCore::outlasts(const StopScope* scope) const noexcept {
  const JobIdentity* job = job_in(scope);
  return job != nullptr && &job->environment().services() == &services() &&
         services().draining.load(seq_cst);
}

bool IoCore::admits(const StopScope* scope) const noexcept {
  return state() == State::running || (outlasts(scope) && threads_.load(relaxed) != 0);
}

bool IoCore::post_spawn(Runnable& launch) {
  if (!admits(this_thread.scope)) return false;
  spawners_.ensure(1);
  return spawners_.post(launch);
}

Status IoCore::stop_reason(const OperationCore& op) const noexcept {
  if (op.code == IoCode::close) return Status::ok;
  if (const Status own = own_stop(op); own != Status::ok) return own;
  // An interruption stands, even if the runtime has begun to shut down since.
  const bool is_cancelled =
      op.is_interrupted || (is_cancelled_.load(seq_cst) && !outlasts(op.scope));
  return is_cancelled ? Status::cancelled : Status::ok;
}

bool IoCore::submit(OperationCore& op) noexcept {
  ledger.open();
  services().probes.note_submission(op);
  services().probes.watchdog.wake();
  if (op.code == IoCode::close) {
    if (!route(op)) close_on_callback_thread(op);
    return true;
  }
  const bool admitted = admits(op.scope);
  // A job that a shutdown ends hears of its stop, not of a refusal.
  op.status = own_stop(op);
  if (op.status == Status::ok && admitted && try_inline(op)) {
    op.status = op.error == 0 ? Status::ok : Status::failed;
    (is_output(op) ? bytes_written_ : bytes_read_).fetch_add(op.done, relaxed);
  } else if (op.status == Status::ok) {
    if (admitted && op.error == 0 && route(op)) return true;
    op.status = admitted && op.error != 0 ? Status::failed : Status::rejected;
  }
  profile_point(AtPoint::forget, static_cast<Runnable*>(&op));
  ledger.count(op.status);
  ledger.close();
  return false;
}

void IoCore::close_on_callback_thread(OperationCore& op) noexcept {
  BULKHEAD_ASSERT(op.code == IoCode::close);
  op.run = [](Runnable& runnable) noexcept {
    auto& op = static_cast<OperationCore&>(runnable);
    op.error = -perform(op);
    op.status = op.error == 0 ? Status::ok : Status::failed;
    op.pool->ledger.count(op.status);
    op.pool->ledger.close();
    op.dispatch();
  };
  callbacks.post(op);
}

void IoCore::publish(const IoTally& tally) noexcept {
  if (tally.held != 0) held_.fetch_add(tally.held, relaxed);
  if (tally.working != 0) working_.fetch_add(tally.working, relaxed);
  if (tally.queued != 0) {
    const std::int64_t queued = queued_.fetch_add(tally.queued, relaxed) + tally.queued;
    std::int64_t most = most_queued_.load(relaxed);
    while (queued > most && !most_queued_.compare_exchange_weak(most, queued, relaxed)) {
    }
  }
  if (tally.bytes_read != 0) bytes_read_.fetch_add(tally.bytes_read, relaxed);
  if (tally.bytes_written != 0) bytes_written_.fetch_add(tally.bytes_written, relaxed);
  if (tally.ended != 0) ledger.close(tally.ended);
}

void IoCore::add_gauges(Stats& stats) const {
  const std::int64_t queued = queued_.load(relaxed);
  stats.queued = static_cast<std::uint64_t>(queued);
  stats.active =
      static_cast<std::uint64_t>(std::max<std::int64_t>(held_.load(relaxed) - queued, 0));
  stats.room = static_cast<std::uint64_t>(
      std::max<std::int64_t>(depth_.load(relaxed) - working_.load(relaxed), 0));
  stats.most_queued = static_cast<std::uint64_t>(std::max(most_queued_.load(relaxed), queued));
  stats.threads = threads_.load(relaxed);
  stats.bytes_read = bytes_read_.load(relaxed);
  stats.bytes_written = bytes_written_.load(relaxed);
}

Pressure IoCore::pressure() const noexcept {
  return {.capacity = static_cast<std::size_t>(depth_.load(relaxed)),
          .due = queued_.load(relaxed),
          .is_full = queued_.load(relaxed) != 0};
}

void IoCore::add_details(PoolMetrics& metrics) const {
  const std::lock_guard locked(sets_lock_);
  metrics.max_threads = threads_.load(relaxed);
  metrics.timing = retired_;
  for (const auto& set : sets_) {
    for (const Placed<Reactor>& reactor : set->all) {
      RingMetrics ring = reactor->metrics();
      metrics.timing += ring.timing;
      ring.index = metrics.rings.size();
      if (set == sets_.back()) metrics.rings.push_back(ring);
    }
  }
}

void IoCore::keep_times_of(const Reactors& set) noexcept {
  for (const Placed<Reactor>& reactor : set.all) retired_ += reactor->metrics().timing;
}

/// The jobs that wait for the operations are named by their own pools.
std::vector<RunningJob> IoCore::running_jobs() const {
  const std::int64_t held = held_.load(relaxed);
  if (held == 0) return {};
  const std::string what = std::to_string(held) + (held == 1 ? " IO operation" : " IO operations");
  return {{.pool = name(), .name = what, .context = {}}};
}

void IoCore::cancel_running() noexcept {
  // Before the order, so that an operation either sees this in `stop_reason` or is interrupted.
  is_cancelled_.store(true, seq_cst);
  const std::lock_guard locked(sets_lock_);
  for (const auto& set : sets_) {
    for (const Placed<Reactor>& reactor : set->all) reactor->give(Reactor::look_at_all);
  }
}

void IoCore::stop_threads() noexcept {
  spawners_.stop();
  const std::lock_guard locked(sets_lock_);
  replace(nullptr);
  for (const auto& set : sets_) keep_times_of(*set);
  sets_.clear();
}

IoBackend IoCore::backend() const { return backend_.load(relaxed); }

void IoCore::reconfigure(const IoPoolConfig& config) {
  change_to(config, [&](const PoolPlan& plan) { restart(config, plan); });
}

void IoCore::move_to(const Config& config, const PoolPlan& plan) {
  restart(pool_in<IoPoolConfig>(config, name()), plan);
}

void IoCore::restart(const IoPoolConfig& config, const PoolPlan& plan) {
  const std::lock_guard locked(sets_lock_);
  require_running();  // Again, under the lock that `stop_threads` takes.
  std::erase_if(sets_, [this](auto& set) {
    const bool has_ended = std::ranges::all_of(set->all, &Reactor::has_ended);
    if (has_ended) keep_times_of(*set);
    return has_ended;
  });
  sets_.reserve(sets_.size() + 1);
  replace(start_reactors(config, plan));
}

}  // namespace bulkhead::detail
