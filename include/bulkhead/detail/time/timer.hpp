#pragma once

#include <cstddef>

#include "bulkhead/duration.hpp"

namespace bulkhead::detail {

/// An entry in the runtime's timer heap. It lives in its owner's frame or record.
struct Timer {
  static constexpr std::size_t unarmed = ~std::size_t{0};

  /// Runs on the timer thread: be brief and run no user code.
  void (*fire)(Timer&) noexcept = nullptr;
  std::size_t position = unarmed;
};

}  // namespace bulkhead::detail
