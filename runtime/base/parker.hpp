#pragma once

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// Lets one thread sleep until others stir, at the cost to them of reading a word.
///
/// Invariant: the sleeper sets the wire and then looks for signs of life; the others leave such a
/// sign and then look at the wire. All four are sequentially consistent, so one side sees the
/// other.
class Parker {
 public:
  void trip() noexcept {
    if (word_.load(seq_cst) != 0 && word_.exchange(0, relaxed) != 0) [[unlikely]] {
      NativeSync::wake(word_);
    }
  }

  template <class IsLively>
  void sleep_unless(IsLively&& is_lively) {
    word_.store(1, seq_cst);
    if (is_lively()) word_.store(0, relaxed);
    while (word_.load(relaxed) != 0) NativeSync::wait(word_, 1);
  }

 private:
  alignas(cache_line) NativeSync::Word word_{0};
};

}  // namespace bulkhead::detail
