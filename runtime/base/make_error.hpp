#pragma once

#include <exception>
#include <new>

namespace bulkhead::detail {

/// An `Error` with that message, or bad_alloc if there is no memory for it.
template <class Error>
std::exception_ptr make_error(const char* message) noexcept {
  try {
    return std::make_exception_ptr(Error(message));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

}  // namespace bulkhead::detail
