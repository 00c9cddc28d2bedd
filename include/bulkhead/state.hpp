#pragma once

#include <string_view>

namespace bulkhead {

/// The life of a pool or a runtime, in order.
enum class State : unsigned char {
  running,
  draining,    ///< Refuses outside work, and lets the rest finish.
  cancelling,  ///< The grace is over.
  stopped,
};

/// As the source spells it.
std::string_view to_string(State state) noexcept;

}  // namespace bulkhead
