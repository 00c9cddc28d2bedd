#pragma once

#include <bulkhead/bulkhead.hpp>
#include <chrono>
#include <utility>
#include <vector>

#include "bench/manycore/load.hpp"

// The small tasks of which scenarios are made.

namespace manycore::scenario {

namespace bh = bulkhead;
using namespace std::chrono_literals;
using Task = bh::Task<>;
using Tasks = std::vector<Task>;

/// A limit that is never reached.
inline constexpr auto long_timeout = 10s;

inline Task one_operation() {
  operate();
  co_return;
}

inline Task nothing() { co_return; }

inline Task calling(void (*function)()) {
  function();
  co_return;
}

inline Task as_one_job(Tasks tasks) { co_await bh::when_all(std::move(tasks)); }

}  // namespace manycore::scenario
