#pragma once

#include <atomic>
#include <type_traits>

#if defined(__x86_64__)
#define BULKHEAD_FLOAT_REGISTER "x"
#elif defined(__aarch64__)
#define BULKHEAD_FLOAT_REGISTER "w"
#else
#error "bulkhead-bench supports x86-64 and AArch64"
#endif

namespace bulkhead::detail {

/// Set by `keep` when it cannot hide a constant, so that the measurement can say so.
inline std::atomic<bool> kept_a_constant = false;

}  // namespace bulkhead::detail

namespace bulkhead::bench {

/// The compiler must finish its writes to memory before this point, and read memory anew after it.
[[gnu::always_inline]] inline void clobber() noexcept { asm volatile("" : : : "memory"); }

/// The compiler must compute `value`. If that is a variable, it must also forget what it holds,
/// which stops it from folding a constant input. Numbers and pointers stay in their registers.
/// Nothing can hide the value of a `const` variable: a measurement that tries gets a note.
template <class T>
[[gnu::always_inline]] inline void keep(T&& value) noexcept {
  using Value = std::remove_cvref_t<T>;
  constexpr bool writable = std::is_same_v<T, Value&>;
  if constexpr (std::is_same_v<T, const Value&> && std::is_arithmetic_v<Value>) {
    if (__builtin_constant_p(value)) detail::kept_a_constant.store(true, std::memory_order_relaxed);
  }
  if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value> || std::is_pointer_v<Value>) {
    if constexpr (writable) {
      asm volatile("" : "+r"(value) : : "memory");
    } else {
      asm volatile("" : : "r"(value) : "memory");
    }
  } else if constexpr (std::is_same_v<Value, float> || std::is_same_v<Value, double>) {
    if constexpr (writable) {
      asm volatile("" : "+" BULKHEAD_FLOAT_REGISTER(value) : : "memory");
    } else {
      asm volatile("" : : BULKHEAD_FLOAT_REGISTER(value) : "memory");
    }
  } else {
    asm volatile("" : : "r"(__builtin_addressof(value)) : "memory");
  }
}

}  // namespace bulkhead::bench

#undef BULKHEAD_FLOAT_REGISTER
