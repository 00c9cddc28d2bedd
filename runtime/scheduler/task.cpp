#include "bulkhead/task.hpp"

#include "bulkhead/errors.hpp"

namespace bulkhead::detail {

void throw_foreign_awaiter() {
  throw UsageError(
      "only a bulkhead::Task can await this: in another library's coroutine, write "
      "co_await pool.submit(work)");
}

void throw_empty_task() {
  throw UsageError("this Task is empty or has run: a Task runs once, so call the coroutine again");
}

void rethrow_task_error(const std::exception_ptr& error) { std::rethrow_exception(error); }

// Tasks that lie too deep wait in a list until the outermost call has come back.
void destroy_on_bounded_stack(TaskHandle task) noexcept {
  constexpr int deepest = 100;
  static constinit thread_local int depth = 0;
  static constinit thread_local PromiseBase* put_off = nullptr;

  if (depth == deepest) {
    task.promise->parent = task.coroutine;
    task.promise->next_to_destroy = std::exchange(put_off, task.promise);
    return;
  }
  ++depth;
  task.coroutine.destroy();
  while (depth == 1 && put_off != nullptr) {
    std::exchange(put_off, put_off->next_to_destroy)->parent.destroy();
  }
  --depth;
}

}  // namespace bulkhead::detail
