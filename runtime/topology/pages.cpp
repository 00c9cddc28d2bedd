#include "runtime/topology/pages.hpp"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <new>

namespace bulkhead::detail {
namespace {

std::error_code error_of(long result) { return {result < 0 ? errno : 0, std::generic_category()}; }

std::error_code set_policy(void* pages, std::size_t bytes, long mode, const std::vector<int>& nodes,
                           long flags = 0) {
  IdMask mask(nodes);
  return error_of(syscall(SYS_mbind, pages, bytes, mode, mask.words(), mask.bits(), flags));
}

}  // namespace

std::size_t page_size() noexcept { return sysconf(_SC_PAGESIZE); }

int current_node() noexcept {
  unsigned cpu = 0;
  unsigned node = 0;
  return getcpu(&cpu, &node) == 0 ? static_cast<int>(node) : -1;
}

void* map_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, std::max<std::size_t>(bytes, 1), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return pages;
}

void unmap_pages(void* pages, std::size_t bytes) noexcept {
  if (pages != nullptr) munmap(pages, std::max<std::size_t>(bytes, 1));
}

std::error_code prefer_node(void* pages, std::size_t bytes, int node) {
  return set_policy(pages, bytes, MPOL_PREFERRED, {node});
}

std::error_code interleave(void* pages, std::size_t bytes, const std::vector<int>& nodes) {
  return set_policy(pages, bytes, MPOL_INTERLEAVE, nodes);
}

std::error_code migrate_pages(void* pages, std::size_t bytes, int node) {
  if (const auto error = set_policy(pages, bytes, MPOL_PREFERRED, {node}, MPOL_MF_MOVE))
    return error;
  return set_policy(pages, bytes, MPOL_DEFAULT, {});
}

MemoryPolicy memory_policy() {
  int mode = MPOL_DEFAULT;
  syscall(SYS_get_mempolicy, &mode, nullptr, 0L, nullptr, 0L);
  if (mode == MPOL_DEFAULT) return MemoryPolicy::none;
  return mode == MPOL_LOCAL ? MemoryPolicy::local : MemoryPolicy::other;
}

std::error_code set_memory_policy(MemoryPolicy policy) {
  const long mode = policy == MemoryPolicy::local ? MPOL_LOCAL : MPOL_DEFAULT;
  return error_of(syscall(SYS_set_mempolicy, mode, nullptr, 0L));
}

std::optional<IdMask> allowed_memory_nodes() {
  IdMask mask;
  const long flags = MPOL_F_MEMS_ALLOWED;
  if (syscall(SYS_get_mempolicy, nullptr, mask.words(), mask.bits(), nullptr, flags) < 0) {
    return std::nullopt;
  }
  return mask;
}

}  // namespace bulkhead::detail
