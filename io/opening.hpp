#pragma once

#include "bulkhead/io_error.hpp"
#include "bulkhead/task.hpp"
#include "io/io_core.hpp"
#include "io/pauses.hpp"

namespace bulkhead::detail {

/// Makes a request that needs a new descriptor. A dropped file is closed in the background, and
/// this must not fail for overtaking that. A reactor sees to it only for the closes that it makes
/// itself.
inline Task<> open_after_closes(IoCore& pool, IoRequest request) {
  for (Pauses pauses;;) {
    const std::uint64_t ended = pool.closes_ended.load();
    try {
      co_return co_await IoOperation(pool, request);
    } catch (const IoError& error) {
      if (error.code().value() != EMFILE || pool.closes_begun.load() == ended) throw;
    }
    if (pool.closes_ended.load() == ended) co_await pauses.next();
  }
}

}  // namespace bulkhead::detail
