#pragma once

#include <cstddef>
#include <string_view>

#include "bulkhead/context.hpp"

namespace bulkhead {

/// Names the code from here to the end of the block, in profiles, traces and dumps. As a value of
/// the context, the name follows that code across awaits, into its forks and into the jobs that it
/// submits. Any thread may make one. Keep it in a local variable.
class [[nodiscard]] Region {
 public:
  /// Copies the name, or throws `std::bad_alloc`.
  explicit Region(std::string_view name);
  ~Region();

  static void* operator new(std::size_t) = delete;

 private:
  detail::StopScope* outer_ = detail::this_thread.scope;
  Context::Guard guard_;
};

}  // namespace bulkhead
