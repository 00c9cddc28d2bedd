// The functions that code built with -fsanitize=thread calls for each access to memory.
//
// __tsan_acquire and __tsan_release are absent on purpose: the library would take them for the real
// sanitizer, and turn off its frame caches.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bench/manycore/cache.hpp"

namespace manycore {
namespace {

/// Only one fibre runs at a time, so the access itself need not be atomic.
template <class T, class Change>
T read_modify_write(T* address, CodeAddress at, Change change) noexcept {
  charge_atomic(Access::locked, address, at);
  const T old = *address;
  *address = static_cast<T>(change(old));
  return old;
}

void charge_copy(void* to, const void* from, std::size_t bytes, CodeAddress at) noexcept {
  charge_range(Access::read, from, bytes, at);
  charge_range(Access::write, to, bytes, at);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the compiler chooses the
// names, and the macros take types.

#define MANYCORE_PLAIN_HOOK(name, access) \
  void __tsan_##name(void* address) { charge_plain(Access::access, address, caller()); }

#define MANYCORE_PLAIN_HOOKS(bytes)                \
  MANYCORE_PLAIN_HOOK(read##bytes, read)           \
  MANYCORE_PLAIN_HOOK(unaligned_read##bytes, read) \
  MANYCORE_PLAIN_HOOK(write##bytes, write)         \
  MANYCORE_PLAIN_HOOK(unaligned_write##bytes, write)

#define MANYCORE_UPDATE_HOOK(bits, T, name, result)                                              \
  T __tsan_atomic##bits##_##name(T* address, T value, int) {                                     \
    return read_modify_write(address, caller(), [=]([[maybe_unused]] T old) { return result; }); \
  }

// On x86-64 a sequentially consistent store is an exchange, and a failed compare-and-swap takes the
// line as a successful one does.
#define MANYCORE_ATOMIC_HOOKS(bits, T)                                                            \
  T __tsan_atomic##bits##_load(const T* address, int) {                                           \
    charge_atomic(Access::read, address, caller());                                               \
    return *address;                                                                              \
  }                                                                                               \
  void __tsan_atomic##bits##_store(T* address, T value, int order) {                              \
    charge_atomic(order == __ATOMIC_SEQ_CST ? Access::locked : Access::write, address, caller()); \
    *address = value;                                                                             \
  }                                                                                               \
  T __tsan_atomic##bits##_compare_exchange_val(T* address, T expected, T value, int, int) {       \
    return read_modify_write(address, caller(),                                                   \
                             [=](T old) { return old == expected ? value : old; });               \
  }                                                                                               \
  MANYCORE_UPDATE_HOOK(bits, T, exchange, value)                                                  \
  MANYCORE_UPDATE_HOOK(bits, T, fetch_add, old + value)                                           \
  MANYCORE_UPDATE_HOOK(bits, T, fetch_sub, old - value)                                           \
  MANYCORE_UPDATE_HOOK(bits, T, fetch_and, old& value)                                            \
  MANYCORE_UPDATE_HOOK(bits, T, fetch_or, old | value)                                            \
  MANYCORE_UPDATE_HOOK(bits, T, fetch_xor, old ^ value)

extern "C" {

MANYCORE_PLAIN_HOOKS(1)
MANYCORE_PLAIN_HOOKS(2)
MANYCORE_PLAIN_HOOKS(4)
MANYCORE_PLAIN_HOOKS(8)
MANYCORE_PLAIN_HOOKS(16)

MANYCORE_ATOMIC_HOOKS(8, std::uint8_t)
MANYCORE_ATOMIC_HOOKS(16, std::uint16_t)
MANYCORE_ATOMIC_HOOKS(32, std::uint32_t)
MANYCORE_ATOMIC_HOOKS(64, std::uint64_t)

void __tsan_init() {}

void __tsan_vptr_read(void* address) { charge_plain(Access::read, address, caller()); }

void __tsan_vptr_update(void* address, void*) { charge_plain(Access::write, address, caller()); }

void __tsan_atomic_thread_fence(int order) {
  if (order == __ATOMIC_SEQ_CST) charge_fence();
}

void __tsan_atomic_signal_fence(int) {}

void* __tsan_memcpy(void* to, const void* from, std::size_t bytes) {
  charge_copy(to, from, bytes, caller());
  return std::memcpy(to, from, bytes);
}

void* __tsan_memmove(void* to, const void* from, std::size_t bytes) {
  charge_copy(to, from, bytes, caller());
  return std::memmove(to, from, bytes);
}

void* __tsan_memset(void* to, int byte, std::size_t bytes) {
  charge_range(Access::write, to, bytes, caller());
  return std::memset(to, byte, bytes);
}

}  // extern "C"

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)

}  // namespace manycore
