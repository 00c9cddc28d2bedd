#include "bulkhead/errors.hpp"

#include <typeinfo>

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
#ifdef __GLIBCXX__
  // The library's own errors are known by their type, without the microseconds of a throw.
  const std::type_info* type = error.__cxa_exception_type();
  if (type == &typeid(TimedOut)) return Status::timed_out;
  if (type == &typeid(Cancelled)) return Status::cancelled;
  if (type == &typeid(Rejected)) return Status::rejected;
#endif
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
