#pragma once

#include <concepts>
#include <optional>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/parallel/spawn_group.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// Adds calls to a `scope`. It lasts until they have all ended, so they may hold it by reference.
class Spawner {
 public:
  /// For `scope`.
  explicit Spawner(detail::SpawnGroup& group) noexcept : group_(group) {}
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;

  /// Has some worker call its own copy of `function`, and returns at once. Any thread may call it,
  /// from within the scope's body or a spawned call. Throws what making the copy throws.
  template <class F>
    requires std::invocable<std::decay_t<F>&>
  void spawn(F&& function) {
    static_assert(!detail::Awaitable<std::invoke_result_t<std::decay_t<F>&>>,
                  "a scope runs plain functions: for coroutines, use with_task_group");
    group_.spawn(std::forward<F>(function));
  }

 private:
  detail::SpawnGroup& group_;
};

/// Calls `body(spawner)`, and gives its value once all that was spawned has ended. Spawned calls
/// may use the locals of the caller, but not those of `body`, which may return first.
///
/// After a failure or a stop, calls that have not begun never do. The first failure is thrown, and
/// later ones are dropped. It may be called wherever `join` may, and waits as that does.
template <std::invocable<Spawner&> Body>
auto scope(Body&& body) {
  using T = std::remove_cvref_t<std::invoke_result_t<Body&, Spawner&>>;
  std::optional<Spawner> spawner;
  std::optional<detail::Value<T>> value;
  detail::run_spawning("scope", [&](detail::SpawnGroup& group) {
    value.emplace(detail::call(body, spawner.emplace(group)));
  });
  return detail::unwrap<T>(std::move(*value));
}

}  // namespace bulkhead
