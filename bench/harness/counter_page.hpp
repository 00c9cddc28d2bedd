#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <memory>
#include <optional>

namespace bulkhead::detail {

struct CounterValue {
  std::uint64_t count;
  std::uint64_t idle_ns;  ///< For which the event has been enabled but off the hardware.
};

/// Reads a hardware counter as `linux/perf_event.h` prescribes. Nothing unless the kernel allows
/// `rdpmc` and the event is on the hardware now: the instruction would fault, or read another's.
template <class Rdpmc>
std::optional<CounterValue> read_counter(const volatile perf_event_mmap_page& page, Rdpmc rdpmc) {
  // The kernel writes the page only while it interrupts this thread, so `volatile` is order enough.
  for (;;) {
    const std::uint32_t version = page.lock;
    const std::uint32_t index = page.index;
    if (page.cap_user_rdpmc == 0 || index == 0) return std::nullopt;
    // The counter is narrower than 64 bits, and signed.
    const int unused_bits = 64 - page.pmc_width;
    const std::int64_t raw = static_cast<std::int64_t>(rdpmc(index - 1) << unused_bits);
    // Both times are stale, but their difference changes only while the event is off the hardware.
    const CounterValue value{
        static_cast<std::uint64_t>(page.offset) + static_cast<std::uint64_t>(raw >> unused_bits),
        page.time_enabled - page.time_running};
    if (page.lock == version) return value;
  }
}

/// The page through which a thread reads its own perf event without a system call.
class CounterPage {
 public:
  explicit CounterPage(int event_fd);

  /// Nothing where that cannot be done, which is always so on AArch64.
  std::optional<CounterValue> read() const;

 private:
  struct Unmap {
    void operator()(perf_event_mmap_page* page) const noexcept;
  };

  std::unique_ptr<perf_event_mmap_page, Unmap> page_;
};

}  // namespace bulkhead::detail
