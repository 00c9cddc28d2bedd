#pragma once

#include <source_location>
#include <vector>

#include "bulkhead/await_site.hpp"

namespace bulkhead::detail {

/// A task, and where it was when somebody looked.
struct AwaitFrame {
  const void* task;  ///< Only to compare with.
  std::source_location site;
  bool is_alone;  ///< It is no branch, and belongs to no task group.
};

/// With room for the library's own tasks, which users are not shown.
inline constexpr std::size_t most_frames = std::size_t{4} * longest_await_chain;

/// The innermost first, and with the library's own.
using AwaitFrames = std::vector<AwaitFrame>;

/// The frames as users see them.
std::vector<AwaitSite> chain_of(const AwaitFrames& frames);

}  // namespace bulkhead::detail
