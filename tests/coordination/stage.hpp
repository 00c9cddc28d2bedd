#pragma once

#include <utility>

#include "tests/support/runtime.hpp"

/// A runtime of one worker, on which the order of events is known.
struct Stage {
  /// Returns once the work has ended or suspended.
  template <class W>
  auto begin(W work) {
    auto future = rt.cpu().submit(std::move(work));
    rt.run([] {});
    return future;
  }

  bh::Runtime rt{test::workers(1)};
};
