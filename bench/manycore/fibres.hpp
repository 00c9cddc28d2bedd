#pragma once

#include <cstdint>
#include <span>

#include "bench/manycore/costs.hpp"

// Each simulated thread is a fibre with a core and a clock of its own. All of them share one real
// thread, and the one whose clock is earliest runs, so nothing in the simulator needs a lock.

namespace manycore {

/// The most threads that a simulation can start, the main one included.
inline constexpr int max_fibres = 320;

/// A simulated thread.
struct Fibre {
  int id = 0;          ///< Its rank in the order of creation.
  char name[16] = {};  ///< As given to pthread_setname_np.
  int cpu = 0;         ///< What getcpu tells it.
  int node = 0;        ///< Likewise.

  Time now = 0;
  Time stores_land = 0;     ///< When the last of its buffered stores gets its line.
  Time interruptions = 0;   ///< Charged when it next gets a turn.
  bool has_worked = false;  ///< Whether it did some of the scenario's work in this window.

  Time due = 0;            ///< When it wants its next turn, while it is queued.
  int queue_index = -1;    ///< Negative while it is not queued.
  bool is_asleep = false;  ///< If it is queued too, its sleep has a deadline.
  bool timed_out = false;  ///< How its last sleep ended.
  bool has_ended = false;  ///< Its body has returned.
  const void* sleeps_on = nullptr;
  std::uint64_t sleep_order = 0;  ///< Sleepers wake first in, first out.

  void* (*body)(void*) = nullptr;
  void* argument = nullptr;
  void* stack_pointer = nullptr;      ///< Saved while another runs.
  std::uintptr_t thread_pointer = 0;  ///< The base of its thread-local storage.
};

/// The fibre that is running.
Fibre& self() noexcept;

/// Every fibre so far, in the order of creation.
std::span<Fibre> all_fibres() noexcept;

/// Queues a new fibre to begin now, with the thread-local storage at `thread_pointer`. There must
/// be fewer than `max_fibres`. When it ends, it wakes those that sleep on its address.
void start_fibre(void* (*body)(void*), void* argument, std::uintptr_t thread_pointer) noexcept;

/// Lets the others catch up if the caller is more than `lead` ahead of the earliest of them.
void wait_for_turn(Time lead = 0) noexcept;

/// Advances the caller's clock, and then waits for its turn.
void spend(Time time, Time lead = 0) noexcept;

/// Sleeps until `event` is woken, or returns false at `deadline`.
bool sleep_on(const void* event, Time deadline = never) noexcept;

/// Wakes up to `most` sleepers, at `cost_each` to the caller. Returns how many it woke.
int wake(const void* event, int most = max_fibres, Time cost_each = 0) noexcept;

/// Ends the process, for a simulation that cannot go on.
[[noreturn]] void give_up(const char* reason) noexcept;

}  // namespace manycore
