#include "io/reactor.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <future>

#include "io/descriptor.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

using namespace std::chrono_literals;

// For each IO thread: of its own helpers, and of each of the kernel's two kinds.
constexpr std::size_t helper_limit = 16;

OperationCore& operation_of(Runnable& runnable) noexcept {
  return static_cast<OperationCore&>(runnable);
}

const char* hint_for(const std::system_error& refusal) noexcept {
  if (refusal.code().value() == ENOMEM) return " (is RLIMIT_MEMLOCK, ulimit -l, too low?)";
  return refusal.code().value() == EINVAL ? " (Linux 6.1 or later is needed)" : "";
}

}  // namespace

Reactor::Reactor(IoCore& pool, const IoPoolConfig& config, const ThreadSpec& spec,
                 bool must_have_ring, bool pins)
    : wake_event_(required_fd(eventfd(0, EFD_CLOEXEC), "eventfd for an IO thread")),
      pool_(pool),
      depth_(config.depth),
      most_helpers_(std::min(depth_, helper_limit)),
      helpers_(pool.services().placer, spec,
               // None starts before it is needed. Then one stays, in case no other can be made.
               {.min = 1, .max = most_helpers_, .keep_alive = 10s},
               {.on_start = [this] { pool_.services().adopt_thread(Role::service); },
                .serve =
                    [this](Runnable& runnable) {
                      OperationCore& op = operation_of(runnable);
                      op.helper_result = perform(op);
                      helpers_.about_to_finish();
                      submit(op);
                    }}) {
  metrics_.node = spec.where.node;
  metrics_.depth = depth_;
  const auto started = std::make_shared<std::promise<void>>();
  std::future<void> outcome = started->get_future();
  // A ring belongs to the thread that makes it.
  thread_ = Thread(pool.services().placer, spec, [&, this, started] {
    try {
      pool_.services().adopt_thread(Role::service);
      if (config.backend != IoBackend::fallback) {
        set_up_ring(must_have_ring, pins ? spec.where.cpus : std::vector<int>());
      }
      if (!ring_) watch_.add_wake_event(wake_event_.get());
      descriptor_folder_ = private_fd(open("/proc/thread-self/fd", O_PATH | O_CLOEXEC));
    } catch (...) {
      ring_.reset();
      note_release(started.get());
      return started->set_exception(std::current_exception());
    }
    note_release(started.get());
    started->set_value();
    serve();
    ring_.reset();
    helpers_.stop();
    has_ended_.store(true, relaxed);
  });
  outcome.wait();
  note_acquire(started.get());
  try {
    outcome.get();
  } catch (...) {
    thread_.join();  // It shares the exception.
    throw;
  }
}

Reactor::~Reactor() { give(retire); }

void Reactor::set_up_ring(bool required, const std::vector<int>& pin_to) {
  Services& services = pool_.services();
  const std::string name = "pool " + in_quotes(pool_.name());
  try {
    ring_.emplace(depth_, static_cast<unsigned>(most_helpers_), wake_event_.get());
  } catch (const std::system_error& refusal) {
    const std::string what = "io_uring for " + name + hint_for(refusal);
    if (required) throw std::system_error(refusal.code(), what);
    services.placer.note_refusal(what + ": " + refusal.what() + "; it uses the fallback, epoll " +
                                 "and up to " + std::to_string(most_helpers_) + " helper threads");
    return;
  }
  has_ring_ = true;
  if (pin_to.empty()) return;
  if (const std::error_code error = ring_->pin_kernel_threads(pin_to)) {
    const std::string what = "pinning the kernel's threads for " + name;
    if (pool_.is_strict()) throw std::system_error(error, what);
    services.placer.note_refusal(what + ": " + error.message() + "; the kernel places them");
  }
}

void Reactor::wake() noexcept {
  parker_.wake([this] {
    if (sleeps_on_futex_.load(relaxed)) return parker_.wake_futex();
    const std::uint64_t one = 1;
    system_call(SYS_write, wake_event_.get(), &one, sizeof one);
  });
}

void Reactor::submit(OperationCore& op) noexcept {
  inbox_.push(op);
  wake();
}

void Reactor::give(Order order) noexcept {
  orders_.fetch_or(order, seq_cst);
  wake();
}

// The loop.

void Reactor::serve() noexcept {
  ThreadRecord::own()->work();
  for (;; rest()) {
    now_ = TimePoint::clock::now();
    take_arrivals();
    if (orders_.load(relaxed) != 0) obey_orders();
    start_queued();
    take_results();
    listen_for_stops();
    publish();
    resume_callers();
    if (retiring_ && listening_.empty() && inbox_.empty()) break;
  }
  ThreadRecord::own()->rest();
}

void Reactor::take_arrivals() noexcept {
  for (std::size_t i = 0; i < batch_size; ++i) {
    Runnable* arrival = inbox_.pop();
    if (arrival == nullptr) return;
    OperationCore& op = operation_of(*arrival);
    if (op.stage == Stage::with_helper) {
      --with_helpers_;
      call_ended(op, op.helper_result);
      continue;
    }
    pool_.services().probes.tracer.note(TraceEvent::arrival, verb_of(op), &op);
    op.reactor = this;
    fresh_.push_back(op);
    ++tally_.held;
    if (op.code == IoCode::close) ++closes_begun_;
    proceed(op, false);
  }
}

void Reactor::obey_orders() noexcept {
  const unsigned orders = orders_.exchange(0, seq_cst);
  for (;;) {
    stops_lock_.lock();
    OperationCore* op = stops_.pop_front();
    if (op != nullptr) op->is_stop_posted = false;
    stops_lock_.unlock();
    if (op == nullptr) break;
    interrupt(*op);
  }
  retiring_ |= (orders & retire) != 0;
  if ((orders & (look_at_all | retire)) == 0) return;
  for (Operations* all : {&listening_, &fresh_}) {
    for (OperationCore* next = all->front(); next != nullptr;) {
      OperationCore& op = *std::exchange(next, all->after(*next));
      if (pool_.stop_reason(op) != Status::ok) {
        interrupt(op);
      } else if (retiring_) {
        withdraw(op) ? proceed(op, false) : recall(op);
      }
    }
  }
}

bool Reactor::has_room() const noexcept {
  return working_ + (ring_ ? ring_->cancels_owed() : 0) < depth_;
}

bool Reactor::can_start() const noexcept {
  return has_room() &&
         (!for_depth_.empty() || (!for_helper_.empty() && with_helpers_ < most_helpers_));
}

void Reactor::start_queued() noexcept {
  for (std::size_t i = 0; i < batch_size && can_start(); ++i) {
    const bool helper_is_due = !for_helper_.empty() && with_helpers_ < most_helpers_;
    OperationCore& op = *(helper_is_due ? for_helper_ : for_depth_).front();
    dequeue(op);
    op.closes_seen = closes_ended_;
    ++calls_;
    helper_is_due ? give_to_helper(op) : start(op);
  }
}

void Reactor::take_results() noexcept {
  if (!ring_) {
    if (!watch_.empty()) take_ready(false);
    return;
  }
  const auto results = ring_->exchange();
  if (!results.empty()) now_ = TimePoint::clock::now();
  for (const auto [op, result] : results) {
    if (op == nullptr) {
      take_ready(false);
    } else if (is_on_socket(*op)) {
      take_result(*op, result);
    } else {
      call_ended(*op, result);
    }
  }
  if (!watch_.empty()) ring_->watch(watch_.fd());
}

void Reactor::take_ready(bool wait) noexcept {
  IoQueue ready;
  watch_.collect(wait, ready);
  if (wait) now_ = TimePoint::clock::now();
  while (OperationCore* op = ready.pop_front()) {
    if (op->code == IoCode::wait) {
      finish(*op, Status::ok);
    } else if (is_on_socket(*op) && !op->needs_helper) {
      call_here_on_socket(*op);
    } else {
      enqueue(*op, for_depth_);
    }
  }
}

/// Listening takes a lock, which the many operations that end in their first pass are spared.
void Reactor::listen_for_stops() noexcept {
  while (OperationCore* op = fresh_.pop_front()) {
    listening_.push_back(*op);
    op->is_listening = true;
    op->on_stop = nullptr;
    if (is_cancelled_by_close(*op)) {
      op->descriptor->enlist(*op);
      if (op->descriptor->is_closed()) {
        interrupt(*op);
        continue;
      }
    }
    if (op->code == IoCode::close || op->scope == nullptr || op->scope->tree == nullptr) continue;
    op->on_stop = &on_stop;
    op->describe = [](const StopListener& self) {
      return WaitInfo{summary_of(static_cast<const OperationCore&>(self))};
    };
    op->waiter = op->coroutine.address();
    if (op->scope->listen(*op) == Status::ok) continue;
    op->on_stop = nullptr;
    interrupt(*op);
  }
}

void Reactor::on_stop(StopListener& listener, Status /*reason*/) noexcept {
  auto& op = static_cast<OperationCore&>(listener);
  op.reactor->post_stop(op);
}

void Reactor::post_stop(OperationCore& op) noexcept {
  // `let_go` waits for this call to end, so the operation and its reactor outlive it.
  {
    const Locked locked(stops_lock_);
    if (!std::exchange(op.is_stop_posted, true)) stops_.push_back(op);
  }
  give(look_at_stops);
}

/// Before the callers go on, so that they find their operations counted.
void Reactor::publish() noexcept {
  {
    const Locked locked(metrics_lock_);
    for (Runnable* ended = finished_.front(); ended != nullptr; ended = ended->next) {
      metrics_.timing.wait.add(operation_of(*ended).waited);
      metrics_.timing.run.add(operation_of(*ended).worked);
    }
    tally_.working =
        static_cast<std::int64_t>(working_ - std::exchange(metrics_.in_flight, working_));
    held_ += tally_.held;
    metrics_.waiting += static_cast<std::uint64_t>(tally_.queued);
    metrics_.watching = static_cast<std::uint64_t>(held_) - metrics_.waiting - working_;
    metrics_.batches += calls_ != 0 ? 1 : 0;
    metrics_.steps += std::exchange(calls_, 0);
    metrics_.bytes_read += tally_.bytes_read;
    metrics_.bytes_written += tally_.bytes_written;
  }
  pool_.publish(std::exchange(tally_, {}));
}

RingMetrics Reactor::metrics() const noexcept {
  const Locked locked(metrics_lock_);
  RingMetrics metrics = metrics_;
  metrics.backend = has_ring_ ? IoBackend::io_uring : IoBackend::fallback;
  return metrics;
}

void Reactor::resume_callers() noexcept {
  std::array<Runnable*, 4 * batch_size> batch;  // Mostly all, or the first would wake another CPU.
  std::size_t size = 0;
  ResumeTarget target;
  while (Runnable* runnable = finished_.pop_front()) {
    const ResumeTarget wanted = operation_of(*runnable).target;
    if (size != 0 && (wanted != target || size == batch.size())) {
      target.executor->schedule({batch.data(), std::exchange(size, 0)}, target.affinity);
    }
    target = wanted;
    batch[size++] = runnable;
  }
  if (size != 0 && !lend_cpu({batch.data(), size}, target)) {
    target.executor->schedule({batch.data(), size}, target.affinity);
  }
}

/// Where no core is kept for IO, taking turns with a worker costs far less than waking another CPU.
bool Reactor::lend_cpu(std::span<Runnable* const> batch, ResumeTarget target) noexcept {
  // One exchange after another is quickest with a worker that stays awake on a CPU of its own.
  if (batch.size() == 1 && forecast_.is_busy()) return false;
  if (!inbox_.empty() || can_start() || !credit_.allows_loan()) return false;
  const TimePoint start = TimePoint::clock::now();
  if (!target.executor->lend_cpu(batch, target.affinity)) return false;
  credit_.add_loan(TimePoint::clock::now() - start);
  return true;
}

bool Reactor::has_work() const noexcept {
  return !inbox_.empty() || orders_.load(seq_cst) != 0 || can_start() ||
         (ring_ && ring_->has_news());
}

void Reactor::rest() noexcept {
  const auto is_needed = [this] { return has_work(); };
  if (has_work()) return;
  if (!forecast_.expects_long() && spin_.is_worth_it() && spin_.until(is_needed)) {
    return forecast_.add({}, {});
  }
  const TimePoint start = TimePoint::clock::now();
  const Tracer::Sleeping traced(pool_.services().probes.tracer);
  ThreadRecord::own()->rest();
  // With no operation to wait for, only another thread can bring work, and a futex is the quickest.
  const bool is_empty = held_ == 0 && (!ring_ || ring_->cancels_owed() == 0);
  sleeps_on_futex_.store(is_empty, relaxed);
  if (is_empty) {
    parker_.sleep_unless(is_needed);
  } else if (ring_) {
    while (!has_work()) parker_.sleep_unless(is_needed, [this] { ring_->sleep(); });
  } else {
    parker_.sleep_unless(is_needed, [this] { take_ready(true); });
  }
  forecast_.add(TimePoint::clock::now() - start, {});
  ThreadRecord::own()->work();
}

}  // namespace bulkhead::detail
