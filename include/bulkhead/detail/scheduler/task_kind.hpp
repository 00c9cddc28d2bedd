#pragma once

#include <cstdint>
#include <type_traits>

#include "bulkhead/detail/threads/thread_state.hpp"

namespace bulkhead::detail {

class Sleep;

/// What a stop means for work that has not begun.
/// A whole word, or a new promise is cleared by stores that overlap, and its next loads stall.
// NOLINTNEXTLINE(performance-enum-size)
enum class TaskKind : std::uintptr_t {
  own_work,
  sleep,         ///< Ends as promptly as an operation, but has nothing to lose.
  gives_result,  ///< Work that may be skipped, inside `as_result`: its stop is its value.
  operation,     ///< See `Access::is_operation`.
  unskippable,   ///< Has something to do even after a stop: a shield, or the wait for a future.
  // These two are set as the task begins, for those who walk a chain of awaits.
  task_group,  ///< Runs the body of a group, and waits for its children.
  spawned,     ///< Such a child. Its `on_end` is a `SpawnedTask`.
};

/// Whether `when_all` and `when_any` may leave such work unstarted once they are stopped.
constexpr bool is_skippable(TaskKind kind) noexcept { return kind < TaskKind::operation; }

/// Whether a task group began the task, and no `co_await` of the user's.
constexpr bool is_begun_by_group(TaskKind kind) noexcept { return kind >= TaskKind::task_group; }

/// The library's awaitables end in their own way after a stop, unless they say otherwise.
template <class W>
TaskKind kind_of(const W& work) noexcept {
  if constexpr (std::is_same_v<W, Sleep>) {
    return TaskKind::sleep;
  } else if constexpr (!std::is_base_of_v<NativeAwaitable, W>) {
    return TaskKind::own_work;
  } else {
    return Access::kind_or(
        work, Access::is_operation(work) ? TaskKind::operation : TaskKind::unskippable);
  }
}

/// Judges work that runs side by side as one piece.
class CombinedKind {
 public:
  void add(TaskKind part) noexcept { seen_ |= bit(part); }

  TaskKind kind() const noexcept {
    if ((seen_ & ~bit(TaskKind::sleep)) == bit(TaskKind::operation)) return TaskKind::operation;
    const bool only_throws = (seen_ & ~(bit(TaskKind::own_work) | bit(TaskKind::sleep))) == 0;
    return only_throws ? TaskKind::own_work : TaskKind::unskippable;
  }

 private:
  static constexpr unsigned bit(TaskKind kind) noexcept {
    return 1U << static_cast<unsigned>(kind);
  }

  unsigned seen_ = 0;
};

}  // namespace bulkhead::detail
