#pragma once

#include <algorithm>
#include <chrono>

#include "bulkhead/sleep.hpp"

namespace bulkhead::detail {

/// Growing pauses between tries, for what the kernel gives no notice of: a free descriptor, room in
/// a Unix listener's queue, or the end of a lease.
class Pauses {
 public:
  Sleep next() noexcept {
    using std::chrono::milliseconds;
    length_ = std::clamp(2 * length_, milliseconds(1), milliseconds(100));
    return sleep_for(length_);
  }

 private:
  std::chrono::milliseconds length_{};
};

}  // namespace bulkhead::detail
