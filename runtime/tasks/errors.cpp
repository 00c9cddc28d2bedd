#include "bulkhead/errors.hpp"

#include "bulkhead/task.hpp"
#include "bulkhead/when_all.hpp"

namespace bulkhead {

std::string message_of(const std::exception_ptr& error) {
  if (!error) return {};
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& standard) {
    return standard.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

namespace detail {

Status status_of(const std::exception_ptr& error) noexcept {
  try {
    std::rethrow_exception(error);
  } catch (const TimedOut&) {
    return Status::timed_out;
  } catch (const Cancelled&) {
    return Status::cancelled;
  } catch (const Rejected&) {
    return Status::rejected;
  } catch (...) {
    return Status::failed;
  }
}

void throw_empty_task() {
  throw UsageError("this Task is empty or has run: a Task runs once, so call the coroutine again");
}

void throw_nothing_to_race() { throw UsageError("when_any needs at least one piece of work"); }

}  // namespace detail
}  // namespace bulkhead
