// A runtime inside a cpuset or under a quota. Only tools/numa-vm lets a test change those.

#include "tests/numa/kernel_view.hpp"
#include "tests/support/seccomp.hpp"

namespace {

using namespace test;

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

constexpr const char* needs_vm = "changes cgroups, so it runs only under tools/numa-vm";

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

}  // namespace
