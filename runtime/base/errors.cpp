#include "bulkhead/errors.hpp"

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

}  // namespace detail
}  // namespace bulkhead
