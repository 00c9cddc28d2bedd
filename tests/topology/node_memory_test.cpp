#include "bulkhead/node_memory.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <random>
#include <span>
#include <thread>

#include "tests/support/seccomp.hpp"
#include "tests/support/seed.hpp"
#include "tests/topology/support.hpp"

namespace {

using namespace test;

constexpr std::size_t mebibyte = std::size_t{1} << 20;

int some_node() { return one_cpu_per_node().at(0).node; }

TEST_CASE("blocks of any size and alignment are aligned and apart, whoever frees them") {
  struct Block {
    std::span<char> bytes;
    std::size_t alignment;
    char fill;
  };
  for (auto* resource : {bh::node_memory(some_node()), bh::interleaved_memory()}) {
    std::vector<std::vector<Block>> made(3);
    std::vector<std::jthread> makers;
    makers.reserve(made.size());
    for (auto& blocks : made) {
      makers.emplace_back([&blocks, resource, start = seed() + makers.size()] {
        std::mt19937_64 random(start);
        for (int i = 0; i < 300; ++i) {
          const std::size_t size = random() % (std::size_t{1} << random() % 19);
          const std::size_t alignment = std::size_t{1} << random() % (i % 10 == 0 ? 22 : 8);
          auto* bytes = static_cast<char*>(resource->allocate(size, alignment));
          blocks.push_back({{bytes, size}, alignment, static_cast<char>(random())});
          std::memset(bytes, blocks.back().fill, size);
        }
      });
    }
    makers.clear();
    for (const auto& blocks : made) {
      for (const auto& [bytes, alignment, fill] : blocks) {
        CHECK(reinterpret_cast<std::uintptr_t>(bytes.data()) % alignment == 0);
        CHECK(std::ranges::count(bytes, fill) == bytes.size());
        resource->deallocate(bytes.data(), bytes.size(), alignment);
      }
    }
  }
}

TEST_CASE("small blocks share pages, and large ones go back to the kernel") {
  auto* resource = bh::node_memory(some_node());
  std::vector<void*> blocks(1000);
  std::set<std::uintptr_t> pages;
  for (void*& block : blocks) {
    block = resource->allocate(16);
    pages.insert(reinterpret_cast<std::uintptr_t>(block) / 4096);
  }
  CHECK(pages.size() < 20);
  for (void* block : blocks) resource->deallocate(block, 16);

  void* large = resource->allocate(mebibyte);
  resource->deallocate(large, mebibyte);
  unsigned char resident = 0;
  CHECK(mincore(large, 1, &resident) == -1);
}

TEST_CASE("an unknown node and an impossible size are errors") {
  CHECK_THROWS_WITH_AS(bh::node_memory(-1), doctest::Contains("this host has only node"),
                       bh::UsageError);
  for (const std::size_t size : {std::size_t{1} << 60, SIZE_MAX - 100}) {
    CHECK_THROWS_AS(std::ignore = bh::interleaved_memory()->allocate(size), std::bad_alloc);
  }
}

void check_node_of_follows_the_first_touch() {
  auto* resource = bh::node_memory(some_node());
  auto* block = static_cast<char*>(resource->allocate(mebibyte));
  CHECK_FALSE(bh::node_of(block + 5));
  CHECK_FALSE(bh::node_of(block + 5));  // Asking made no page.
  block[5] = 1;
  CHECK(bh::node_of(block + 5) == some_node());
  resource->deallocate(block, mebibyte);
  CHECK_FALSE(bh::node_of(nullptr));
}

TEST_CASE("an address has a node once it is touched") { check_node_of_follows_the_first_touch(); }

TEST_CASE("node memory works where the kernel's NUMA calls are denied") {
  with_denied({"mbind", "set_mempolicy", "get_mempolicy", "move_pages"}, EPERM, [] {
    for (auto* resource : {bh::node_memory(some_node()), bh::interleaved_memory()}) {
      const std::pmr::vector<char> data(mebibyte, 7, resource);
      CHECK(std::ranges::count(data, 7) == mebibyte);
      if (bh::Machine::detect().nodes.size() > 1) CHECK_FALSE(bh::node_of(data.data()));
    }
    if (bh::Machine::detect().nodes.size() == 1) check_node_of_follows_the_first_touch();
  });
}

TEST_CASE("a node's memory is on that node, whichever CPU touches it") {
  const auto cpus = one_cpu_per_node();
  if (cpus.size() < 2) return skip("needs two nodes with memory");
  std::thread([&] {
    set_own_mask({cpus[0].id});
    for (const auto& cpu : cpus) {
      for (const std::size_t size : {std::size_t{24}, std::size_t{5000}, 4 * mebibyte}) {
        const std::pmr::vector<char> data(size, 1, bh::node_memory(cpu.node));
        CHECK(bh::node_of(&data.front()) == cpu.node);
        CHECK(bh::node_of(&data.back()) == cpu.node);
      }
    }
  }).join();
}

TEST_CASE("interleaved memory is spread evenly over the nodes") {
  const auto cpus = one_cpu_per_node();
  if (cpus.size() < 2) return skip("needs two nodes with memory");
  const auto nodes = bh::Machine::detect().nodes;
  const std::size_t with_memory = std::ranges::count(nodes, true, &bh::Machine::Node::has_memory);
  // Large, because transparent huge pages are dealt out 2 MiB at a time.
  const std::pmr::vector<char> data(with_memory * 16 * mebibyte, 1, bh::interleaved_memory());
  std::map<int, std::size_t> bytes;
  for (std::size_t i = 0; i < data.size(); i += 4096) bytes[bh::node_of(&data[i]).value()] += 4096;
  CHECK(bytes.size() == with_memory);
  for (const auto& [node, held] : bytes) CHECK(held >= 12 * mebibyte);
}

}  // namespace
