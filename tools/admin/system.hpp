#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace bulkhead::detail::admin {

[[noreturn]] inline void fail(const std::string& what, int error = errno) {
  throw std::system_error(error, std::generic_category(), what);
}

}  // namespace bulkhead::detail::admin
