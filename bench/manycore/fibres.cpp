#include "bench/manycore/fibres.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <utility>

/// Saves the callee-saved registers on this stack and goes on from another, with other thread-local
/// storage. swapcontext would keep the storage, and make a system call each time.
extern "C" void manycore_switch(void** save_stack, void* stack, std::uintptr_t thread_pointer);
asm(R"(
  .pushsection .text
manycore_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  wrfsbase %rdx
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace manycore {
namespace {

/// The fibres that wait for a turn, earliest first. A binary heap of its own, because a wake moves
/// a timed sleeper within it, and because allocating would disturb the heap under measurement.
class RunQueue {
 public:
  bool empty() const noexcept { return size_ == 0; }

  const Fibre& first() const noexcept { return *heap_[0]; }

  /// Adds the fibre, or moves it if it is already here.
  void schedule(Fibre& fibre, Time due) noexcept {
    fibre.due = due;
    sift(fibre, fibre.queue_index < 0 ? size_++ : fibre.queue_index);
  }

  Fibre& pop() noexcept {
    Fibre& taken = *heap_[0];
    if (--size_ > 0) sift(*heap_[size_], 0);
    taken.queue_index = -1;
    return taken;
  }

  /// `pop` and then `schedule`, in one pass.
  Fibre& exchange_first(Fibre& fibre, Time due) noexcept {
    Fibre& taken = *heap_[0];
    fibre.due = due;
    sift(fibre, 0);
    taken.queue_index = -1;
    return taken;
  }

 private:
  static bool precedes(const Fibre& a, const Fibre& b) noexcept {
    return a.due != b.due ? a.due < b.due : a.id < b.id;
  }

  void put(Fibre& fibre, int index) noexcept {
    heap_[index] = &fibre;
    fibre.queue_index = index;
  }

  /// Moves the hole up or down to where `fibre` belongs, and fills it.
  void sift(Fibre& fibre, int hole) noexcept {
    while (hole > 0) {
      const int parent = (hole - 1) / 2;
      if (!precedes(fibre, *heap_[parent])) break;
      put(*heap_[parent], std::exchange(hole, parent));
    }
    for (int child = 2 * hole + 1; child < size_; child = 2 * hole + 1) {
      if (child + 1 < size_ && precedes(*heap_[child + 1], *heap_[child])) ++child;
      if (!precedes(*heap_[child], fibre)) break;
      put(*heap_[child], std::exchange(hole, child));
    }
    put(fibre, hole);
  }

  Fibre* heap_[max_fibres] = {};
  int size_ = 0;
};

// Constant-initialised, since the hooks already run in static constructors.
constinit Fibre fibres[max_fibres];
constinit int fibre_count = 1;
constinit Fibre* running = &fibres[0];
constinit RunQueue run_queue;
constinit std::uint64_t sleeps_begun = 0;

void give_turn_to(Fibre& next) noexcept {
  if (next.is_asleep) {
    next.is_asleep = false;
    next.timed_out = true;
  }
  next.now = std::max(next.now, next.due) + next.interruptions;
  next.interruptions = 0;
  Fibre& previous = *running;
  running = &next;
  if (&previous == &next) return;
  manycore_switch(&previous.stack_pointer, next.stack_pointer, next.thread_pointer);
}

void give_up_turn() noexcept {
  if (run_queue.empty()) give_up("every thread is asleep for good");
  give_turn_to(run_queue.pop());
}

void run_body() noexcept {
  running->body(running->argument);
  running->has_ended = true;
  wake(running);
  give_up_turn();
}

/// A stack from which `manycore_switch` returns into `run_body`.
void* fresh_stack() noexcept {
  constexpr std::size_t bytes = std::size_t{1} << 20;
  constexpr int saved_registers = 6;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) give_up("no memory for a stack");
  auto* top = static_cast<std::uintptr_t*>(memory) + bytes / sizeof(std::uintptr_t);
  *--top = 0;  // In place of a return address, which aligns the stack as a call would.
  *--top = reinterpret_cast<std::uintptr_t>(&run_body);
  return top - saved_registers;
}

Fibre* longest_sleeper(const void* event) noexcept {
  Fibre* found = nullptr;
  for (Fibre& fibre : all_fibres()) {
    if (!fibre.is_asleep || fibre.sleeps_on != event) continue;
    if (found == nullptr || fibre.sleep_order < found->sleep_order) found = &fibre;
  }
  return found;
}

}  // namespace

Fibre& self() noexcept { return *running; }

std::span<Fibre> all_fibres() noexcept { return {fibres, static_cast<std::size_t>(fibre_count)}; }

void start_fibre(void* (*body)(void*), void* argument, std::uintptr_t thread_pointer) noexcept {
  // Nothing else records the main thread's, which is needed once there is another to come from.
  asm volatile("rdfsbase %0" : "=r"(running->thread_pointer));

  constexpr int first_spare_cpu = 1000;
  Fibre& fibre = fibres[fibre_count];
  fibre.id = fibre_count++;
  fibre.cpu = first_spare_cpu + fibre.id;
  fibre.body = body;
  fibre.argument = argument;
  fibre.stack_pointer = fresh_stack();
  fibre.thread_pointer = thread_pointer;
  run_queue.schedule(fibre, running->now);
}

void wait_for_turn(Time lead) noexcept {
  if (run_queue.empty() || running->now <= run_queue.first().due + lead) return;
  give_turn_to(run_queue.exchange_first(*running, running->now));
}

void spend(Time time, Time lead) noexcept {
  running->now += time;
  wait_for_turn(lead);
}

bool sleep_on(const void* event, Time deadline) noexcept {
  Fibre& sleeper = *running;
  sleeper.is_asleep = true;
  sleeper.timed_out = false;
  sleeper.sleeps_on = event;
  sleeper.sleep_order = ++sleeps_begun;
  if (deadline != never) run_queue.schedule(sleeper, std::max(deadline, sleeper.now));
  give_up_turn();
  return !sleeper.timed_out;
}

int wake(const void* event, int most, Time cost_each) noexcept {
  int woken = 0;
  for (; woken < most; ++woken) {
    Fibre* sleeper = longest_sleeper(event);
    if (sleeper == nullptr) break;
    running->now += cost_each;
    sleeper->is_asleep = false;
    run_queue.schedule(*sleeper, running->now + cost::wake_delay);
  }
  return woken;
}

void give_up(const char* reason) noexcept {
  std::fprintf(stderr, "The simulation cannot go on: %s.\n", reason);
  _exit(1);
}

}  // namespace manycore
