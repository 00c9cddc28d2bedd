#include "runtime/threads/thread.hpp"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <tuple>
#include <utility>

#include "runtime/base/text.hpp"
#include "runtime/threads/create_thread.hpp"
#include "runtime/threads/library_threads.hpp"
#include "runtime/threads/pinning.hpp"
#include "runtime/threads/placer_state.hpp"
#include "runtime/threads/starter.hpp"
#include "runtime/threads/thread_name.hpp"
#include "runtime/topology/id_mask.hpp"
#include "runtime/topology/pages.hpp"

namespace bulkhead::detail {
namespace {

/// Set on threads that run below the process's priority.
thread_local Starter* own_starter = nullptr;

int process_nice() { return getpriority(PRIO_PROCESS, getpid()); }

std::shared_ptr<Starter> starter_for(const ThreadSpec& spec, Placer& placer, PlacerState& shared) {
  if (!spec.nice || *spec.nice <= process_nice()) return nullptr;
  const std::lock_guard lock(shared.starter_mutex);
  std::shared_ptr<Starter> starter = shared.starter.lock();
  if (!starter) shared.starter = starter = std::make_shared<Starter>(placer, spec.where);
  return starter;
}

std::error_code as_error(int number) { return {number, std::generic_category()}; }

void check_pinning(PlacerState& placer, int error) {
  placer.check(as_error(error), "pinning", "threads keep the mask that they inherit");
}

}  // namespace

struct Thread::State {
  enum class Phase : unsigned char { starting, running, ended };

  /// What the new thread takes with it and destroys.
  struct Start {
    std::shared_ptr<State> state;
    std::shared_ptr<PlacerState> placer;
    std::shared_ptr<Starter> starter;
    ThreadSpec spec;
    ThreadName name;
    std::function<void()> body;
    std::optional<IdMask> for_child{};
  };

  static void* main(void* argument) {
    const std::unique_ptr<Start> start(static_cast<Start*>(argument));
    State& state = *start->state;
    const LibraryThread known;
    if (start->spec.is_witness) start->placer->witness.store(gettid(), relaxed);
    ThreadRecord record;
    ThreadRegistry& registry = start->placer->registry;
    registry.join(record, start->name.text(), start->spec.pool, start->spec.thread_slot);
    const bool may_run = state.begin(*start);
    count_started(*start->placer);
    own_starter = start->starter.get();
    own = start.get();
    if (may_run) start->body();
    start->body = nullptr;
    own = nullptr;
    own_starter = nullptr;
    if (start->spec.is_witness) start->placer->witness.store(0, relaxed);
    registry.leave(record);
    const std::lock_guard lock(state.mutex);
    state.phase = Phase::ended;
    state.pinning.reset();
    return nullptr;
  }

  static void count_started(PlacerState& placer) {
    const std::lock_guard lock(placer.mutex);
    if (--placer.starting == 0) placer.all_started.notify_all();
  }

  bool begin(const Start& start) {
    const std::lock_guard lock(mutex);
    try {
      set_up(start);
    } catch (...) {
      // Without `strict` this is only a lack of memory for a note, and nobody waits to hear it.
      if (start.placer->strict) refusal = std::current_exception();
    }
    phase = Phase::running;
    started.notify_one();
    return !refusal;
  }

  void set_up(const Start& start) {
    PlacerState& placer = *start.placer;
    pthread_setname_np(pthread_self(), start.name.text().c_str());
    if (start.spec.runs_user_code) {
      std::fesetenv(&placer.floating_point);
      pthread_sigmask(SIG_SETMASK, &placer.signal_mask, nullptr);
    }
    // On Linux each thread has a nice value of its own, inherited from the one that started it.
    const int nice = start.spec.nice ? *start.spec.nice : process_nice();
    if (getpriority(PRIO_PROCESS, 0) != nice && setpriority(PRIO_PROCESS, 0, nice) != 0) {
      const std::error_code error = as_error(errno);
      placer.check(error, "nice " + std::to_string(nice) + " for " + in_quotes(start.spec.pool),
                   "its threads keep the priority that they inherit");
    }
    if (placer.binds_memory) {
      // The policy that it inherits may be one that a job gave the thread that started it.
      placer.check_binding(set_memory_policy(placer.policy));
      fetch_stack(placer, pthread_self());
    }
  }

  /// The creator touched the top of the stack, and the C library reuses old threads' stacks.
  void fetch_stack(PlacerState& placer, pthread_t thread) const {
    const int memory_node = placer.memory_node(node);
    pthread_attr_t attributes;
    if (memory_node < 0 || pthread_getattr_np(thread, &attributes) != 0) return;
    void* stack = nullptr;
    std::size_t bytes = 0;
    pthread_attr_getstack(&attributes, &stack, &bytes);
    pthread_attr_destroy(&attributes);
    placer.check_binding(migrate_pages(stack, bytes, memory_node));
  }

  void claim(PlacerState& placer, const std::vector<int>& cpus) {
    pinning = std::make_unique<Pinning>(placer.spread, pool, cpus, move_is_due);
  }

  /// A forked child is a new process, which should not be held to its parent's thread's pin.
  static void unpin_forked_children() noexcept {
    const auto before = [] {
      try {
        if (own != nullptr) own->for_child = process_cpus(own->placer->witness.load(relaxed));
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the child keeps the pin
      }
    };
    const auto in_child = [] {
      // Forgotten, since a thread that the child does not have may hold its lock.
      Start* const parents = std::exchange(own, nullptr);
      if (parents != nullptr && parents->for_child) parents->for_child->give_to(0);
    };
    [[maybe_unused]] static const int registered = pthread_atfork(before, nullptr, in_child);
  }

  static inline thread_local Start* own = nullptr;

  pthread_t handle{};  // Set before the thread's body runs.
  std::atomic<bool> move_is_due = false;
  std::mutex mutex;  // Guards the rest.
  std::string pool;
  std::unique_ptr<Pinning> pinning;  // Null if the thread is not pinned.
  unsigned unpinnings = 0;           // While there are any, a move waits.
  std::condition_variable started;
  Phase phase = Phase::starting;
  int node = -1;
  std::exception_ptr refusal;
};

Thread::Thread(Placer& placer, const ThreadSpec& spec, std::function<void()> body) {
  PlacerState& shared = *placer.state_;
  State::unpin_forked_children();
  const auto state = std::make_shared<State>();
  state->node = spec.where.node;
  std::unique_ptr<State::Start> start(new State::Start{state, placer.state_,
                                                       starter_for(spec, placer, shared), spec,
                                                       ThreadName(spec.pool), std::move(body)});
  state->pool = spec.pool;
  if (shared.machine.is_this_host && !spec.where.cpus.empty()) {
    state->claim(shared, spec.where.cpus);
  }
  const auto launch = [&](IdMask* within) {
    const auto now = [&] {
      return create_thread(state->handle, spec.stack_size, within, State::main, start.get());
    };
    return own_starter != nullptr ? own_starter->call(now) : now();
  };

  // The thread takes this lock before its body, so the body finds `*this` complete.
  std::unique_lock lock(state->mutex);
  {
    const std::lock_guard counting(shared.mutex);
    ++shared.starting;
  }
  // pthread_create reports a refused mask as its own failure. EAGAIN is a lack of resources.
  Pinning* const pinning = state->pinning.get();
  const int first_error = launch(pinning != nullptr ? &pinning->narrow() : nullptr);
  const bool unpinned = pinning != nullptr && first_error != 0 && first_error != EAGAIN;
  if (const int error = unpinned ? launch(nullptr) : first_error; error != 0) {
    State::count_started(shared);
    throw std::system_error(as_error(error), "cannot start a thread for " + in_quotes(spec.pool) +
                                                 " with a stack of " +
                                                 std::to_string(spec.stack_size) + " bytes");
  }
  std::ignore = start.release();
  state_ = state;
  try {
    // The rest of the mask may be allowed even if the claimed CPU no longer is.
    const bool widens = pinning != nullptr && pinning->has_several_cpus();
    if (widens || unpinned) check_pinning(shared, pinning->widen(state->handle));
  } catch (...) {
    state->refusal = std::current_exception();
  }
  if (shared.strict) {
    state->started.wait(lock, [&] { return state->phase != State::Phase::starting; });
  }
  if (const std::exception_ptr refusal = state->refusal) {
    lock.unlock();
    join();
    std::rethrow_exception(refusal);
  }
}

Thread::Thread(Thread&&) noexcept = default;

Thread& Thread::operator=(Thread&& other) noexcept {
  if (this != &other) {
    join();
    state_ = std::move(other.state_);
  }
  return *this;
}

Thread::~Thread() { join(); }

bool Thread::joinable() const noexcept { return state_ != nullptr; }

void Thread::join() noexcept {
  if (!joinable()) return;
  if (pthread_equal(state_->handle, pthread_self()) != 0) return detach();
  pthread_join(state_->handle, nullptr);
  state_.reset();
}

void Thread::detach() noexcept {
  if (joinable()) pthread_detach(std::exchange(state_, nullptr)->handle);
}

void Thread::move_to(Placer& placer, const ThreadPlan& where) {
  PlacerState& shared = *placer.state_;
  if (!joinable() || !shared.machine.is_this_host || where.cpus.empty()) return;
  const std::lock_guard lock(state_->mutex);
  // Given a thread that has exited, pthread_setaffinity_np would pin the caller.
  if (state_->phase == State::Phase::ended) return;
  const std::unique_ptr<Pinning>& pinning = state_->pinning;
  if (state_->unpinnings != 0) {
    state_->claim(shared, where.cpus);
  } else if (pinning && pinning->cpus() == where.cpus) {
    check_pinning(shared, pinning->widen(state_->handle));
  } else {
    state_->claim(shared, where.cpus);
    check_pinning(shared, pinning->apply(state_->handle));
    state_->move_is_due = true;
  }
  if (std::exchange(state_->node, where.node) != where.node) {
    state_->fetch_stack(shared, state_->handle);
  }
}

void Thread::finish_move() noexcept {
  State* const state = State::own != nullptr ? State::own->state.get() : nullptr;
  if (state == nullptr || !state->move_is_due) return;
  const std::lock_guard lock(state->mutex);
  state->move_is_due = false;
  if (state->unpinnings == 0 && sched_getcpu() != state->pinning->claimed_cpu()) {
    state->pinning->apply(pthread_self());
  }
}

std::function<void()> Thread::unpin() {
  const State::Start* const own = State::own;
  IdMask all = process_cpus(own != nullptr ? own->placer->witness.load(relaxed) : 0);
  std::function<void()> undo = [before = IdMask::of_this_thread(), id = gettid(),
                                process = getpid(),
                                state = own != nullptr ? own->state : nullptr]() mutable {
    if (process != getpid()) return;
    if (!state) return before.give_to(id);
    const std::lock_guard lock(state->mutex);
    if (--state->unpinnings != 0 || state->phase == State::Phase::ended) return;
    state->pinning ? static_cast<void>(state->pinning->widen(state->handle)) : before.give_to(id);
  };
  std::unique_lock<std::mutex> lock;
  if (own != nullptr) {
    lock = std::unique_lock(own->state->mutex);
    ++own->state->unpinnings;
  }
  all.give_to(0);
  return undo;
}

void Thread::move_or_note(Placer& placer, const ThreadPlan& where) noexcept {
  try {
    try {
      move_to(placer, where);
    } catch (const std::exception& refusal) {
      placer.note_refusal(std::string("a thread was not moved: ") + refusal.what());
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the thread works where it is
  }
}

}  // namespace bulkhead::detail
