#include "bench/manycore/scenario_list.hpp"
#include "bench/manycore/scenario_tasks.hpp"

namespace manycore::scenario {
namespace {

/// A tree of this depth outlasts any run.
constexpr int endless_depth = 30;

void join_tree(int depth) {
  if (depth == 0) return operate();
  bh::join([=] { join_tree(depth - 1); }, [=] { join_tree(depth - 1); });
}

Task task_tree(int depth) {
  if (depth == 0) co_return operate();
  co_await bh::when_all(task_tree(depth - 1), task_tree(depth - 1));
}

Task spawning() {
  co_await bh::with_task_group([](bh::TaskGroup& group) -> Task {
    for (;;) co_await group.spawn(one_operation());
  });
}

}  // namespace

Figure await() {
  start_for_each_worker(1, []() -> Task {
    for (;;) co_await one_operation();
  });
  return steady_rate();
}

Figure join() {
  start(calling([] { join_tree(endless_depth); }));
  return steady_rate();
}

Figure when_all_tree() {
  start(task_tree(endless_depth));
  return steady_rate();
}

Figure when_all() {
  start_for_each_worker(1, []() -> Task {
    for (;;) co_await bh::when_all(one_operation(), one_operation());
  });
  return steady_rate();
}

Figure parallel_for() {
  start(calling([] {
    for (;;) {
      bh::parallel_for(0L, 1024L, [](long first, long last) { compute(100 * (last - first)); });
      count_operation();
    }
  }));
  return {1 / steady_rate().value, Figure::Unit::microseconds};
}

Figure spawn() {
  start(spawning());
  return steady_rate();
}

Figure spawn_many() {
  start_for_each_worker(1, spawning);
  return steady_rate();
}

}  // namespace manycore::scenario
