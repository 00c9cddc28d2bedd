#pragma once

#include <cstdint>

namespace bulkhead::detail {

/// A thread's floating-point settings: rounding, traps, and the treatment of subnormal numbers.
/// `fegetenv` would take longer than a short loop, and also carries the exception flags.
class FloatMode {
 public:
  /// The calling thread's.
  FloatMode() noexcept {
#if defined(__x86_64__)
    asm volatile("stmxcsr %0\n\tfnstcw %1" : "=m"(sse_), "=m"(x87_));
#else
    asm volatile("mrs %0, fpcr" : "=r"(fpcr_));
#endif
  }

  /// Gives the calling thread this mode, and returns whether it had another.
  bool apply() const noexcept {
#if defined(__x86_64__)
    constexpr std::uint32_t flags = 0x3f;
    const FloatMode old;
    if (((old.sse_ ^ sse_) & ~flags) == 0 && old.x87_ == x87_) return false;
    const std::uint32_t sse = (sse_ & ~flags) | (old.sse_ & flags);
    // An old flag would trap as soon as the x87 unit unmasks it.
    asm volatile("ldmxcsr %0\n\tfnclex\n\tfldcw %1" : : "m"(sse), "m"(x87_) : "memory");
#else
    if (FloatMode().fpcr_ == fpcr_) return false;
    asm volatile("msr fpcr, %0" : : "r"(fpcr_) : "memory");
#endif
    return true;
  }

 private:
#if defined(__x86_64__)
  std::uint32_t sse_;
  std::uint16_t x87_;
#else
  std::uint64_t fpcr_;
#endif
};

/// Makes another thread's mode the caller's until the end of the block.
class [[nodiscard]] InFloatMode {
 public:
  explicit InFloatMode(FloatMode mode) noexcept : has_changed_(mode.apply()) {}
  InFloatMode(const InFloatMode&) = delete;
  InFloatMode& operator=(const InFloatMode&) = delete;
  ~InFloatMode() {
    if (has_changed_) outer_.apply();
  }

 private:
  FloatMode outer_;
  bool has_changed_;
};

}  // namespace bulkhead::detail
