#include "bulkhead/node_memory.hpp"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <limits>
#include <mutex>
#include <new>
#include <tuple>

#include "runtime/topology/layout.hpp"
#include "runtime/topology/pages.hpp"
#include "runtime/topology/plan_text.hpp"

namespace bulkhead {
namespace detail {
namespace {

constexpr std::size_t largest_pooled_block = std::size_t{64} << 10;

std::size_t round_up(std::size_t amount, std::size_t unit) {
  return divide_up(amount, unit) * unit;
}

/// A mapping for each block: on one node, interleaved over several, or (given none) unbound.
class PageResource final : public std::pmr::memory_resource {
 public:
  explicit PageResource(std::vector<int> nodes) : nodes_(std::move(nodes)) {}

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    const std::size_t length = round_up(bytes, page_size());
    const std::size_t slack = alignment > page_size() ? alignment - page_size() : 0;
    auto* mapped = static_cast<std::byte*>(map_pages(length + slack));
    const std::size_t before = -reinterpret_cast<std::uintptr_t>(mapped) & (alignment - 1);
    std::byte* block = mapped + before;
    if (before > 0) unmap_pages(mapped, before);
    if (before < slack) unmap_pages(block + length, slack - before);
    // A refusal leaves the block usable, and placed by first touch.
    if (nodes_.size() == 1) std::ignore = prefer_node(block, length, nodes_.front());
    if (nodes_.size() > 1) std::ignore = interleave(block, length, nodes_);
    return block;
  }

  void do_deallocate(void* block, std::size_t bytes, std::size_t /*alignment*/) override {
    unmap_pages(block, bytes);
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::vector<int> nodes_;
};

/// Packs small blocks into shared pages, and passes large ones straight on.
class PlacedResource final : public std::pmr::memory_resource {
 public:
  explicit PlacedResource(std::vector<int> nodes) : pages_(std::move(nodes)) {}

 private:
  /// The standard pools align a block only as far as its size is a multiple of the alignment.
  static std::size_t padded(std::size_t bytes, std::size_t alignment) {
    constexpr std::size_t impossible = std::numeric_limits<std::size_t>::max() / 4;
    if (bytes > impossible || alignment > impossible) throw std::bad_alloc();
    return round_up(std::max<std::size_t>(bytes, 1), alignment);
  }

  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    bytes = padded(bytes, alignment);
    if (bytes > largest_pooled_block) return pages_.allocate(bytes, alignment);
    const std::lock_guard lock(mutex_);
    return pool_.allocate(bytes, alignment);
  }

  void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override {
    bytes = padded(bytes, alignment);
    if (bytes > largest_pooled_block) return pages_.deallocate(block, bytes, alignment);
    const std::lock_guard lock(mutex_);
    pool_.deallocate(block, bytes, alignment);
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  PageResource pages_;
  // One pool for all threads, because a block is often freed on another than it was made on.
  std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource pool_{{0, largest_pooled_block}, &pages_};
};

struct Resources {
  std::map<int, PlacedResource> by_node;
  std::optional<PlacedResource> interleaved;

  Resources() {
    const Machine machine = Machine::detect();
    const bool binds = machine.is_this_host && machine.nodes.size() > 1;
    std::vector<int> with_memory;
    for (const Machine::Node& node : machine.nodes) {
      const int nearest = binds ? nearest_memory(machine, node.id) : -1;
      by_node.try_emplace(node.id, nearest < 0 ? std::vector<int>{} : std::vector{nearest});
      if (nearest == node.id) with_memory.push_back(nearest);
    }
    interleaved.emplace(with_memory);
  }
};

Resources& resources() {
  static Resources& instance = *new Resources;  // Never destroyed: static containers may use it.
  return instance;
}

/// The node of `page`, or a negative error number; nothing if the kernel will not say. Given no
/// target, move_pages only reports, and unlike get_mempolicy it faults nothing in.
std::optional<int> page_status(void* page) {
  int status = -1;
  if (syscall(SYS_move_pages, 0L, 1L, &page, nullptr, &status, 0L) != 0) return std::nullopt;
  return status;
}

bool is_resident(void* page) {
  unsigned char state = 0;
  return mincore(page, 1, &state) == 0 && (state & 1) != 0;
}

}  // namespace
}  // namespace detail

std::pmr::memory_resource* node_memory(int node) {
  auto& by_node = detail::resources().by_node;
  if (const auto found = by_node.find(node); found != by_node.end()) return &found->second;
  std::vector<int> ids;
  ids.reserve(by_node.size());
  for (const auto& [id, resource] : by_node) ids.push_back(id);
  throw UsageError("node_memory(" + std::to_string(node) + "): this host has only " +
                   detail::listed("node", ids));
}

std::pmr::memory_resource* interleaved_memory() { return &*detail::resources().interleaved; }

std::optional<int> node_of(const void* address) {
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(address) & -detail::page_size();
  void* page = reinterpret_cast<void*>(start);
  std::optional<int> status = detail::page_status(page);
  if (status && *status < 0 && detail::is_resident(page)) {
    // Linux 6.1 overlooks a page that NUMA balancing has marked, until a fault takes the mark off.
    int node = -1;
    syscall(SYS_get_mempolicy, &node, nullptr, 0L, page, long{MPOL_F_NODE | MPOL_F_ADDR});
    status = detail::page_status(page);
  }
  if (status) return *status >= 0 ? status : std::nullopt;
  // The call is denied or not built in, but a page that exists can only be on the only node.
  const auto& by_node = detail::resources().by_node;
  if (by_node.size() == 1 && detail::is_resident(page)) return by_node.begin()->first;
  return std::nullopt;
}

}  // namespace bulkhead
