#pragma once

#include <csignal>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/plan.hpp"
#include "runtime/threads/thread_registry.hpp"

namespace bulkhead::detail {

struct PlacerState;

/// Starts threads and allocates memory where a plan says, and remembers what the system refused.
/// One to a runtime; safe to use from any thread.
class Placer {
 public:
  /// Under `strict`, a refusal throws std::system_error instead of being noted.
  Placer(const Machine& machine, bool strict);

  void note_refusal(const std::string& what);
  /// Each refusal once. Calls `wait_for_starts` first, so that none is still on its way.
  std::vector<std::string> refusals() const;
  /// Returns once every thread made so far has its name, priority and memory policy.
  void wait_for_starts() const;
  const ThreadRegistry& registry() const noexcept;
  /// As it was when the runtime was made, and so was the mask of the thread that made it.
  const Machine& first_machine() const noexcept;
  const sigset_t& signal_mask() const noexcept;

  /// Zeroed pages on `node` (-1: anywhere), to be returned with `free_pages`. Throws bad_alloc.
  void* allocate_pages(std::size_t bytes, int node);
  static void free_pages(void* pages, std::size_t bytes) noexcept;

 private:
  friend class Thread;
  std::shared_ptr<PlacerState> state_;  // Shared with threads that are still starting.
};

struct ThreadSpec {
  std::string pool;  ///< The thread's name is this, shortened if need be, and a distinct number.
  ThreadPlan where;
  std::optional<int> nice;  ///< Left out: the process's own.
  std::size_t stack_size = default_stack_size;
  bool runs_user_code = true;  ///< If not, every signal but a fault is blocked on it.
  int thread_slot = 0;         ///< See `ThreadRegistry::join`.
  bool is_witness = false;     ///< Never pinned: `process_cpus` reads its mask.
};

/// A thread that has its name, mask, priority and memory policy before its body starts. Those of
/// a pool that share a mask start on different CPUs of it.
class Thread {
 public:
  Thread() = default;
  /// Throws std::system_error if the thread cannot be made. Waits for it only under `strict`.
  Thread(Placer& placer, const ThreadSpec& spec, std::function<void()> body);
  Thread(Thread&&) noexcept;
  Thread& operator=(Thread&&) noexcept;
  ~Thread();  ///< Joins.

  bool joinable() const noexcept;
  void join() noexcept;  ///< On the thread itself, detaches.
  void detach() noexcept;
  /// Gives a joinable thread a new mask; its stack and its new pages follow.
  void move_to(Placer& placer, const ThreadPlan& where);
  /// For a change that is past undoing: a failure goes to the plan's refusals, memory allowing.
  void move_or_note(Placer& placer, const ThreadPlan& where) noexcept;
  /// Takes the calling thread to its CPU, if that has changed through `move_to` or the end of a
  /// peer. The kernel moves a sleeping thread only as it wakes, and then to any CPU of its mask.
  static void finish_move() noexcept;
  /// Gives the calling thread, which may be any, the process's CPUs. The result undoes that.
  static std::function<void()> unpin();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace bulkhead::detail
