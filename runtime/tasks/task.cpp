#include "bulkhead/task.hpp"

#include "bulkhead/errors.hpp"
#include "runtime/scheduler/trampoline.hpp"

namespace bulkhead::detail {

void throw_foreign_awaiter() {
  throw UsageError(
      "only a bulkhead::Task can await this: in another library's coroutine, write "
      "co_await pool.submit(work)");
}

// The outermost call sets a floor. Tasks that lie deeper wait in a list until it has come back.
void destroy_on_bounded_stack(TaskHandle task) noexcept {
  struct PutOff {
    PromiseBase* first = nullptr;
  };
  static constinit thread_local PutOff* current = nullptr;

  if (current != nullptr) {
    task.promise->parent = task.coroutine;
    task.promise->next_to_destroy = std::exchange(current->first, task.promise);
    return;
  }
  PutOff put_off;
  current = &put_off;
  const auto depth = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  const std::uintptr_t outer_floor = std::exchange(this_thread.stack_floor, depth - nesting_bytes);
  task.coroutine.destroy();
  while (put_off.first != nullptr) {
    std::exchange(put_off.first, put_off.first->next_to_destroy)->parent.destroy();
  }
  this_thread.stack_floor = outer_floor;
  current = nullptr;
}

}  // namespace bulkhead::detail
