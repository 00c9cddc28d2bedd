#pragma once

#include <pthread.h>

#include <optional>

namespace bulkhead::detail {

/// A key whose value goes to `at_end` when its thread ends, or nothing if the process has no keys
/// left. Unlike the destructor of a `thread_local`, that works even if another key's destructor is
/// the first to ask for it.
inline std::optional<pthread_key_t> make_thread_key(void (*at_end)(void*)) noexcept {
  pthread_key_t key{};
  if (pthread_key_create(&key, at_end) != 0) return std::nullopt;
  return key;
}

}  // namespace bulkhead::detail
