// The placement of threads and pages, on a machine with several nodes.

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "bulkhead/detail/scheduler/work_queues.hpp"
#include "runtime/topology/pages.hpp"
#include "tests/numa/kernel_view.hpp"
#include "tests/support/seccomp.hpp"

namespace {

using namespace test;

TEST_CASE("workers that fill the machine get one CPU each, on the node that they report") {
  if (!has_nodes()) return skip(needs_nodes);
  const Ids before = own_mask();
  bh::Runtime rt(workers(before.size()));
  std::vector<Ids> one_each;
  for (const int cpu : before) one_each.push_back({cpu});
  CHECK(masks_of("cpu-") == one_each);
  CHECK(own_mask() == before);
  on_each_worker(rt, [] { CHECK(is_on(bh::this_task::node(), own_mask().at(0))); });
}

TEST_CASE("a pool that is moved to a node has its threads there") {
  if (!has_nodes()) return skip(needs_nodes);
  bh::Runtime rt(workers(1));
  for (const bh::Machine::Cpu& cpu : one_cpu_per_node()) {
    bh::CpuPoolConfig config = rt.cpu().config();
    config.nodes = {cpu.node};
    rt.cpu().reconfigure(config);
    for (const int allowed : rt.run(own_mask, only_on(cpu.node))) CHECK(is_on(cpu.node, allowed));
  }
}

TEST_CASE("IO, blocking and io-wq threads keep off the compute cores") {
  if (!has_nodes()) return skip(needs_nodes);
  const bh::Machine machine = bh::Machine::detect();
  for (const bh::Machine::Cpu& cpu : machine.cpus) {
    auto is_neighbour = [&](auto& other) {
      return other.node == cpu.node && other.core != cpu.core;
    };
    if (std::ranges::none_of(machine.cpus, is_neighbour))
      return skip("needs two cores on each node");
  }
  bh::Runtime rt({.io_cores = 1});
  const TempFolder folder;
  auto write_and_sync = [&]() -> bh::Task<> {
    bh::File file = co_await rt.io().open(folder.path / "file", {.create = true});
    co_await file.write("text", 0);
    co_await file.sync();  // The kernel always gives this to an io-wq thread.
    co_await file.close();
  };
  for (const auto& [node, workers] : workers_by_node(rt)) rt.run(write_and_sync, only_on(node));
  rt.blocking().run([] {});

  std::set<int> compute;
  for (const Ids& mask : masks_of("cpu-")) compute.insert(mask.begin(), mask.end());
  REQUIRE_FALSE(compute.empty());
  auto check_apart = [&](const std::string& prefix) {
    CAPTURE(prefix);
    const std::vector<Ids> masks = masks_of(prefix);
    CHECK_FALSE(masks.empty());
    for (const Ids& mask : masks) {
      CAPTURE(mask);
      CHECK(std::ranges::find_first_of(mask, compute) == mask.end());
    }
  };
  check_apart("io-");
  check_apart("blocking-");
  if (rt.io().backend() != bh::IoBackend::io_uring) return skip("io_uring is denied");
  check_apart("iou-wrk-");
}

TEST_CASE("an IO thread's state and stack are on its node") {
  if (!has_nodes()) return skip(needs_nodes);
  for (const bh::Machine::Cpu& cpu : one_cpu_per_node()) {
    // The ring's state is all that a runtime of nothing but this pool binds to the node.
    std::map<int, long> expected = pages_bound_to(cpu.node);
    const bh::Runtime rt({.cpu = {}, .io = {{.nodes = {cpu.node}}}, .blocking = {}});
    std::map<int, long> pages = pages_bound_to(cpu.node);
    CHECK(pages[cpu.node] > expected[cpu.node]);
    expected[cpu.node] = pages[cpu.node];
    CHECK(pages == expected);
    CHECK(page_node(stack_of("io-0")) == cpu.node);
  }
}

TEST_CASE("an array's pages are on the nodes of its parts, whoever touches them first") {
  if (!has_nodes()) return skip(needs_nodes);
  bh::Runtime rt(workers(own_mask().size()));
  check_array_pages(rt);
  const LoadedNode load(rt, nodes_with_memory(rt).front());
  check_array_pages(rt);
}

TEST_CASE("a worker's stack, deques, frames and WorkerLocal value are on its node") {
  if (!has_nodes()) return skip(needs_nodes);
  // The C library gives the stacks and heaps of ended threads to new ones, on any node.
  for (int round = 0; round < 4; ++round) {
    bh::Runtime rt(workers(own_mask().size()));
    bh::WorkerLocal<int> small;
    bh::WorkerLocal<std::array<char, 10'000>> large;
    on_each_worker(rt, [&] {
      const int node = running_node();
      if (!has_memory(node)) return;
      const bh::Task<> task = []() -> bh::Task<> { co_return; }();
      const bh::detail::WorkQueues* deques = bh::detail::this_thread.queues;
      CHECK(page_node(&node) == node);
      CHECK(page_node(&deques->forks) == node);
      CHECK(page_node(&deques->runnables) == node);
      CHECK(page_node(bh::detail::Access::handle(task).coroutine.address()) == node);
      CHECK(page_node(&small.local()) == node);
      CHECK(page_node(&large.local().back()) == node);
    });
  }
}

TEST_CASE("threads have the memory policy of the runtime's creator, and their stacks have none") {
  if (!has_nodes()) return skip(needs_nodes);
  for (const int mode : {MPOL_DEFAULT, MPOL_LOCAL}) {
    in_child([&] {
      REQUIRE(syscall(SYS_set_mempolicy, long{mode}, nullptr, 0L) == 0);
      bh::Runtime rt;
      auto look = [&] {
        const int on_stack = 0;
        CHECK(policy_of(nullptr) == mode);
        CHECK(policy_of(&on_stack) == MPOL_DEFAULT);
      };
      on_each_worker(rt, look);
      bh::detail::IdMask node({one_cpu_per_node()[0].node});
      REQUIRE(syscall(SYS_set_mempolicy, long{MPOL_BIND}, node.words(), node.bits()) == 0);
      rt.blocking().run(look);  // This thread starts the one that runs it.
    });
  }
}

TEST_CASE("NUMA balancing brings pages to the worker that uses them, and node_of sees them go") {
  if (!may_change_cgroups() || first_line("/proc/sys/kernel/numa_balancing") != "1") {
    return skip("needs NUMA balancing on an idle machine, as under tools/numa-vm");
  }
  const int from = one_cpu_per_node()[0].node;
  const int to = one_cpu_per_node()[1].node;
  bh::Runtime rt(workers(own_mask().size()));
  constexpr std::size_t count = 4096;
  const std::size_t step = bh::detail::page_size();
  auto* const pages = static_cast<char*>(bh::detail::map_pages(count * step));
  // Touches each page, and counts those that were on `node` before that.
  auto sweep = [&](int node) {
    std::size_t found = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const std::optional<int> holder = bh::node_of(pages + i * step);
      REQUIRE(holder.has_value());
      if (holder == node) ++found;
      ++pages[i * step];
    }
    return found;
  };
  auto fill = [&] {
    std::fill_n(pages, count * step, 1);
    return sweep(from);
  };
  CHECK(rt.run(fill, only_on(from)) == count);
  rt.run([&] { until([&] { return sweep(to) == count; }); }, only_on(to));
  bh::detail::unmap_pages(pages, count * step);
}

TEST_CASE("frames that are freed on another node do not stay there") {
  if (!has_nodes()) return skip(needs_nodes);
  bh::Runtime rt(workers(own_mask().size()));
  const Ids nodes = nodes_with_memory(rt);
  std::vector<bh::Task<>> tasks;
  for (std::size_t round = 0; round < 12; ++round) {
    const int node = nodes[round % nodes.size()];
    auto renew = [&] {
      tasks.clear();
      tasks.resize(round % 3 == 0 ? 5000 : 10);
      for (bh::Task<>& task : tasks) task = []() -> bh::Task<> { co_return; }();
    };
    rt.run(renew, only_on(node));
    CHECK(std::ranges::all_of(tasks, [&](const bh::Task<>& task) {
      return page_node(bh::detail::Access::handle(task).coroutine.address()) == node;
    }));
  }
}

TEST_CASE("strict jobs never run on another node's CPUs") {
  if (!has_nodes()) return skip(needs_nodes);
  bh::Runtime rt(workers(own_mask().size()));
  check_strict_jobs_stay(rt, running_node);
}

TEST_CASE("an idle node's CPUs help a loaded node") {
  if (!has_nodes()) return skip(needs_nodes);
  bh::Runtime rt(workers(own_mask().size()));
  check_idle_nodes_help(rt, running_node);
}

TEST_CASE("a balanced loop runs each part on its node's CPUs") {
  if (!has_nodes()) return skip(needs_nodes);
  bh::Runtime rt(workers(own_mask().size()));
  check_balanced_loops_stay_home(rt, running_node);
}

TEST_CASE("a node without memory runs work, on the pages of the nearest that has some") {
  bh::Config config = workers(own_mask().size());
  config.strict = std::getenv("NUMA_VM_CGROUP") != nullptr;
  bh::Runtime rt(config);
  const auto nodes = workers_by_node(rt);
  const auto bare = std::ranges::find_if(nodes, [](auto& one) {
    return fs::exists(node_folder(one.first)) && !has_memory(one.first);
  });
  if (bare == nodes.end()) return skip("needs a node without memory: tools/numa-vm --no-memory");

  // The row lists the nodes that are online, whose numbers may have gaps.
  std::map<int, int> distance;
  std::istringstream row(first_line(node_folder(bare->first) / "distance"));
  for (int node = 0; node < 1024; ++node) {
    if (fs::exists(node_folder(node))) row >> distance[node];
  }
  std::erase_if(distance, [](auto& one) { return !has_memory(one.first); });
  const int least =
      std::ranges::min_element(distance, {}, [](auto& one) { return one.second; })->second;

  const bh::PartitionedArray<char> array(rt.cpu(), 1 << 22);
  const auto part = std::ranges::find(array.parts(), bare->first, &bh::ArrayPart::node);
  auto look = [&] {
    const int node = running_node();
    CHECK(node == bare->first);
    CHECK(distance.at(page_node(&node)) == least);
    CHECK(distance.at(page_node(&array[part->end - 1])) == least);
  };
  rt.run(look, only_on(bare->first));
  check_work_runs(rt);
}

TEST_CASE("an array works where memory binding is denied") {
  if (!has_nodes()) return skip(needs_nodes);
  with_denied({"mbind", "set_mempolicy", "get_mempolicy"}, EPERM, [] {
    bh::Runtime rt(workers(own_mask().size()));
    CHECK_FALSE(rt.plan().refusals.empty());
    check_work_runs(rt);
  });
}

}  // namespace
