#pragma once

#include <cstddef>
#include <new>

namespace bulkhead::detail {

/// `operator new` on top of `malloc`, which counts while the harness asks it to.
void* counted_new(std::size_t size, std::size_t alignment);
/// Frees what `counted_new` gave.
void counted_delete(void* block) noexcept;

}  // namespace bulkhead::detail

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define BULKHEAD_BENCH_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) || \
    __has_feature(memory_sanitizer)
#define BULKHEAD_BENCH_SANITIZED
#endif
#endif

/// Write `BULKHEAD_BENCH_COUNT_ALLOCATIONS();` once in a program, outside any namespace, and its
/// measurements report allocations. It replaces the global `operator new` and `operator delete`,
/// whose array and nothrow forms call these. It does nothing under a sanitizer, which has its own.
#ifdef BULKHEAD_BENCH_SANITIZED
#define BULKHEAD_BENCH_COUNT_ALLOCATIONS() static_assert(true)
#else
// NOLINTBEGIN(bugprone-macro-parentheses): these are definitions.
#define BULKHEAD_BENCH_COUNT_ALLOCATIONS()                                                \
  void* operator new(std::size_t size) { return bulkhead::detail::counted_new(size, 1); } \
  void* operator new(std::size_t size, std::align_val_t alignment) {                      \
    return bulkhead::detail::counted_new(size, static_cast<std::size_t>(alignment));      \
  }                                                                                       \
  void operator delete(void* block) noexcept { bulkhead::detail::counted_delete(block); } \
  void operator delete(void* block, std::size_t) noexcept {                               \
    bulkhead::detail::counted_delete(block);                                              \
  }                                                                                       \
  void operator delete(void* block, std::align_val_t) noexcept {                          \
    bulkhead::detail::counted_delete(block);                                              \
  }                                                                                       \
  void operator delete(void* block, std::size_t, std::align_val_t) noexcept {             \
    bulkhead::detail::counted_delete(block);                                              \
  }                                                                                       \
  static_assert(true)
// NOLINTEND(bugprone-macro-parentheses)
#endif
