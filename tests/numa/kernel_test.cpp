// Where threads and pages really are, by the kernel's account. These need several nodes.

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <sstream>

#include "bulkhead/detail/scheduler/work_queues.hpp"
#include "runtime/topology/pages.hpp"
#include "tests/numa/support.hpp"
#include "tests/support/seccomp.hpp"

namespace {

using namespace test;
namespace fs = std::filesystem;

constexpr const char* needs_nodes = "needs two nodes with memory, as under tools/numa-vm";

bool has_nodes() { return one_cpu_per_node().size() >= 2; }

int running_node() {
  unsigned cpu = 0;
  unsigned node = 0;
  return getcpu(&cpu, &node) == 0 ? static_cast<int>(node) : -1;
}

int page_node(const void* address) {
  int node = -1;
  syscall(SYS_get_mempolicy, &node, nullptr, 0L, address, long{MPOL_F_NODE | MPOL_F_ADDR});
  return node;
}

/// The mode of the memory policy at `address`, or of the calling thread's if that is null.
int policy_of(const void* address) {
  int mode = -1;
  const long flags = address != nullptr ? MPOL_F_ADDR : 0;
  syscall(SYS_get_mempolicy, &mode, nullptr, 0L, address, flags);
  return mode;
}

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

fs::path node_folder(int node) { return "/sys/devices/system/node/node" + std::to_string(node); }

bool is_on(int node, int cpu) {
  return fs::exists(node_folder(node) / ("cpu" + std::to_string(cpu)));
}

bool has_memory(int node) {
  return first_line(node_folder(node) / "meminfo").find(" 0 kB") == std::string::npos;
}

/// The nodes with workers whose pages the kernel can put beside them.
Ids nodes_with_memory(const bh::Runtime& rt) {
  Ids nodes;
  for (const auto& [node, workers] : workers_by_node(rt)) {
    if (has_memory(node)) nodes.push_back(node);
  }
  return nodes;
}

/// The masks of the threads whose names start with `prefix`, sorted.
std::vector<Ids> masks_of(std::string_view prefix) {
  std::vector<Ids> masks;
  for (const auto& task : fs::directory_iterator("/proc/self/task")) {
    bh::detail::IdMask mask;
    if (!first_line(task.path() / "comm").starts_with(prefix) ||
        sched_getaffinity(std::stoi(task.path().filename()), mask.bytes(), mask.cpu_set()) != 0) {
      continue;
    }
    Ids& cpus = masks.emplace_back();
    for (std::size_t id = 0; id < mask.bits(); ++id) {
      if (mask.contains(id)) cpus.push_back(static_cast<int>(id));
    }
  }
  std::ranges::sort(masks);
  return masks;
}

/// Calls `function` once on each worker.
template <class F>
void on_each_worker(bh::Runtime& rt, F function) {
  const std::size_t count = rt.cpu().stats().threads;
  std::latch all(static_cast<std::ptrdiff_t>(count));
  rt.run([&] {
    bh::parallel_for(0U, count, [&](std::size_t) {
      all.arrive_and_wait();
      function();
    });
  });
}

/// The pages in mappings that are bound to `node`, by the node that holds them.
std::map<int, long> pages_bound_to(int node) {
  std::map<int, long> pages;
  std::ifstream maps("/proc/self/numa_maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" prefer:" + std::to_string(node) + ' ') == std::string::npos) continue;
    std::istringstream fields(line);
    for (std::string field; fields >> field;) {
      if (field[0] != 'N') continue;
      pages[std::stoi(field.substr(1))] += std::stol(field.substr(field.find('=') + 1));
    }
  }
  return pages;
}

/// The stack pointer of the thread with this name, once it sleeps.
const void* stack_of(const std::string& name) {
  for (const auto& task : fs::directory_iterator("/proc/self/task")) {
    if (first_line(task.path() / "comm") != name) continue;
    std::string state;
    until([&] { return (state = first_line(task.path() / "syscall")) != "running"; });
    state.erase(state.rfind(' '));  // The line ends with the stack pointer and the program counter.
    return reinterpret_cast<const void*>(std::stoull(state.substr(state.rfind(' ')), nullptr, 16));
  }
  return nullptr;
}

void check_array_pages(bh::Runtime& rt) {
  const bh::PartitionedArray<std::array<char, 24>> array(rt.cpu(), 500'001);
  constexpr std::size_t per_page = 4096 / 24 + 1;
  CHECK(array.parts().size() == workers_by_node(rt).size());
  for (const bh::ArrayPart& part : array.parts()) {
    std::set<int> holders;
    for (std::size_t i = part.begin + per_page; i < part.end; i += per_page) {
      holders.insert(page_node(&array[i]));
    }
    REQUIRE(holders.size() == 1);
    if (has_memory(part.node)) CHECK(*holders.begin() == part.node);
  }
}

fs::path test_cgroup() { return fs::path(std::getenv("NUMA_VM_CGROUP")) / "numa-test"; }

/// Runs `body` in a child process, in a cgroup with these settings.
void in_cgroup(const std::map<std::string, std::string>& settings,
               const std::function<void()>& body) {
  const fs::path group = test_cgroup();
  fs::create_directory(group);
  in_child([&] {
    auto set = [&](const std::string& file, const std::string& value) {
      REQUIRE((std::ofstream(group / file) << value << std::flush).good());
    };
    for (const auto& [file, value] : settings) set(file, value);
    set("cgroup.procs", std::to_string(getpid()));
    body();
  });
  // Removing a partition gives its CPUs back only some time later.
  std::ofstream(group / "cpuset.cpus.partition") << "member";
  fs::remove(group);
}

bool may_change_cgroups() { return std::getenv("NUMA_VM_CGROUP") != nullptr && has_nodes(); }
constexpr const char* needs_vm = "changes cgroups, so it runs only under tools/numa-vm";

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

TEST_CASE("a cpuset holds every thread and page, even with its CPU and memory on different nodes") {
  if (!may_change_cgroups()) return skip(needs_vm);
  const int memory = one_cpu_per_node()[0].node;
  const int cpu = one_cpu_per_node()[1].id;
  auto body = [&] {
    bh::Runtime rt({.strict = true});
    rt.blocking().run([] {});
    CHECK(masks_of("cpu-").size() == 1);
    for (const Ids& mask : masks_of("")) CHECK(mask == Ids{cpu});
    const bh::PartitionedArray<char> array(rt.cpu(), 1 << 20);
    CHECK(page_node(array.data()) == memory);
    check_work_runs(rt);
  };
  in_cgroup({{"cpuset.cpus", std::to_string(cpu)}, {"cpuset.mems", std::to_string(memory)}}, body);
}

TEST_CASE("threads that share a mask run on different CPUs of an isolated cpuset") {
  if (!may_change_cgroups()) return skip(needs_vm);
  std::map<int, Ids> by_node;
  for (const bh::Machine::Cpu& cpu : bh::Machine::detect().cpus)
    by_node[cpu.node].push_back(cpu.id);
  const Ids& node = by_node.rbegin()->second;
  if (node.size() < 2) return skip("needs two CPUs on a node");

  // The CPUs of jobs that all run at once, sorted.
  auto cpus_of_jobs = [](auto& pool, std::size_t count) {
    std::latch all(static_cast<std::ptrdiff_t>(count));
    std::vector<bh::Future<int>> jobs(count);
    for (auto& job : jobs) {
      job = pool.submit([&] {
        all.arrive_and_wait();
        return sched_getcpu();
      });
    }
    Ids cpus;
    for (auto& job : jobs) cpus.push_back(job.get());
    std::ranges::sort(cpus);
    return cpus;
  };
  // Twice as many threads as CPUs, so that none has a CPU to itself.
  const std::size_t count = 2 * node.size();
  Ids two_each;
  for (const int cpu : node) two_each.insert(two_each.end(), 2, cpu);
  auto check_spread = [&](bh::Runtime& rt, auto& pool, const char* prefix) {
    CHECK(cpus_of_jobs(pool, count) == two_each);
    for (const Ids& cpus : {Ids{node.back()}, node}) {
      // Asleep, since the kernel does not move a thread then.
      for (std::size_t i = 0; i < count; ++i) stack_of(prefix + std::to_string(i));
      auto config = pool.config();
      config.cpus = cpus;
      pool.reconfigure(config);
      CHECK(cpus_of_jobs(pool, count) == (cpus == node ? two_each : Ids(count, node.back())));
      CHECK(masks_of(prefix) == std::vector(count, cpus));
    }
    CHECK(rt.plan().refusals.empty());
  };
  auto body = [&] {
    REQUIRE(first_line(test_cgroup() / "cpuset.cpus.partition") == "isolated");
    bh::Runtime rt({.cpu = {{.workers = count}}, .blocking = {{.max_threads = count}}});
    check_spread(rt, rt.cpu(), "cpu-");
    check_spread(rt, rt.blocking(), "blocking-");
  };
  const std::string range = std::to_string(node.front()) + '-' + std::to_string(node.back());
  in_cgroup({{"cpuset.cpus", range}, {"cpuset.cpus.partition", "isolated"}}, body);
}

TEST_CASE("a CPU quota sets the number of workers") {
  if (!may_change_cgroups()) return skip(needs_vm);
  for (const std::size_t expected : {1U, 2U}) {
    in_cgroup({{"cpu.max", std::to_string(expected * 100'000 - 50'000) + " 100000"}}, [&] {
      bh::Runtime rt;
      CHECK(masks_of("cpu-").size() == expected);
      check_work_runs(rt);
    });
  }
}

TEST_CASE("a running runtime follows its cpuset from node to node, and its quota") {
  if (!may_change_cgroups()) return skip(needs_vm);
  const Ids all = own_mask();
  in_cgroup({{"cpuset.cpus", std::to_string(all.front())}}, [&] {
    bh::Channel<std::string> lines(16);
    bh::Runtime rt({.log = [&](std::string_view line) {
      if (line.starts_with("the process now")) static_cast<void>(lines.try_send(std::string(line)));
    }});
    const std::size_t indices = rt.cpu().worker_count();
    // Gives the masks of the workers once those that are not needed have left.
    const auto resize = [&](const char* file, const std::string& value, std::size_t count) {
      REQUIRE((std::ofstream(test_cgroup() / file) << value << std::flush).good());
      rt.run([] {});
      CHECK(lines.blocking_receive().value_or("").find("has " + std::to_string(count) +
                                                       " worker") != std::string::npos);
      until([&] { return masks_of("cpu-").size() == count; });
      check_work_runs(rt);
      on_each_worker(rt, [&] { CHECK(bh::this_task::worker_index() < indices); });
      return masks_of("cpu-");
    };
    const std::string every_cpu = std::to_string(all.front()) + '-' + std::to_string(all.back());
    std::vector<Ids> one_each;
    for (const int cpu : all) one_each.push_back({cpu});
    CHECK(resize("cpuset.cpus", every_cpu, all.size()) == one_each);
    resize("cpu.max", "200000 100000", 2);
    CHECK(resize("cpu.max", "max 100000", all.size()) == one_each);
    CHECK(resize("cpuset.cpus", std::to_string(all.back()), 1) == std::vector(1, Ids{all.back()}));
    CHECK(rt.cpu().worker_count() == indices);
  });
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
