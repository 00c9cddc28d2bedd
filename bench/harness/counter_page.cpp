#include "bench/harness/counter_page.hpp"

#include <sys/mman.h>

namespace bulkhead::detail {

// Both calls round the length up to a page.
CounterPage::CounterPage(int event_fd) {
  void* page = mmap(nullptr, sizeof(perf_event_mmap_page), PROT_READ, MAP_SHARED, event_fd, 0);
  if (page != MAP_FAILED) page_.reset(static_cast<perf_event_mmap_page*>(page));
}

void CounterPage::Unmap::operator()(perf_event_mmap_page* page) const noexcept {
  munmap(page, sizeof *page);
}

std::optional<CounterValue> CounterPage::read() const {
#ifdef __x86_64__
  if (page_) {
    return read_counter(*page_, [](std::uint32_t counter) {
      std::uint32_t low = 0, high = 0;
      asm volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(counter) : "memory");
      return std::uint64_t{high} << 32 | low;
    });
  }
#endif
  return std::nullopt;
}

}  // namespace bulkhead::detail
