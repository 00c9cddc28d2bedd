// How a runtime lives with other threads and programs, and with changes to its CPUs.

#include <hwloc.h>

#include <deque>

#include "runtime/base/small_file.hpp"
#include "runtime/topology/cpu_spread.hpp"
#include "tests/support/runtime.hpp"
#include "tests/support/seccomp.hpp"
#include "tests/topology/support.hpp"

namespace {

using namespace test;

constexpr const char* needs_two_cpus = "needs two CPUs";

bh::Config pinned_to(int cpu) {
  bh::Config config = workers(1);
  config.cpu[0].cpus = {cpu};
  return config;
}

Ids mask_of_new_thread() {
  Ids mask;
  std::thread([&] { mask = own_mask(); }).join();
  return mask;
}

/// As `taskset -a` does. The watchdog comes last, or this could undo the pins that it sets.
void confine_every_thread(const Ids& cpus) {
  std::deque<int> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const bool is_watchdog =
        bh::detail::read_small_file(task.path() / "comm").starts_with("bh-watch");
    threads.insert(is_watchdog ? threads.end() : threads.begin(),
                   std::stoi(task.path().filename()));
  }
  bh::detail::IdMask mask(cpus);
  for (const int thread : threads) mask.give_to(thread);
}

TEST_CASE("threads that start under Unpinned get the process's CPUs, and the pin comes back") {
  const Ids all = own_mask();
  if (all.size() < 2) return skip(needs_two_cpus);
  bh::Runtime rt{pinned_to(all[0])};
  rt.run([&] {
    CHECK(mask_of_new_thread() == Ids{all[0]});
    {
      const bh::Unpinned outer;
      static_cast<void>(bh::Unpinned());
      rt.cpu().reconfigure(pinned_to(all[1]).cpu[0]);
      CHECK(mask_of_new_thread() == all);
    }
    CHECK(own_mask() == Ids{all[1]});
    std::thread([&] {
      static_cast<void>(bh::Unpinned());
      CHECK(own_mask() == Ids{all[1]});
      const bh::Unpinned guard;
      CHECK(own_mask() == all);
    }).join();
  });
}

TEST_CASE("a child that a job forks has the process's CPUs") {
  const Ids all = own_mask();
  if (all.size() < 2) return skip(needs_two_cpus);
  bh::Runtime rt{pinned_to(all[0])};
  const pid_t child = rt.run([&] {
    const pid_t made = fork();
    if (made != 0) return made;
    cpu_set_t mask;
    sched_getaffinity(0, sizeof mask, &mask);
    std::_Exit(CPU_COUNT(&mask) == std::ssize(all) ? 0 : 1);
  });
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("the watchdog names a thread that a job has left on its CPU, and no other runtime's") {
  const Ids all = own_mask();
  if (all.size() < 2) return skip(needs_two_cpus);
  bh::Channel<bh::Alert> alerts(16);
  bh::Config config = pinned_to(all[0]);
  config.watch = {.stall_after = 1h, .repeat_after = 1ns, .on_alert = [&](const bh::Alert& alert) {
                    static_cast<void>(alerts.try_send(bh::Alert(alert)));
                  }};
  const bh::Runtime other{pinned_to(all[0])};
  bh::Runtime rt{config};
  std::latch gate(1);
  std::jthread stray = rt.run([&] {
    std::jthread thread([&] { gate.wait(); });
    pthread_setname_np(thread.native_handle(), "their-pool");
    return thread;
  });
  const bh::Alert alert = alerts.blocking_receive().value_or(bh::Alert{});
  gate.count_down();
  CHECK(alert.kind == bh::Alert::Kind::stray_thread);
  CHECK(alert.text.find("\"their-pool\"") != std::string::npos);
}

TEST_CASE("a running runtime follows its process's mask, and not a pin of the main thread") {
  const Ids all = own_mask();
  if (all.size() < 2 || bh::Machine::detect().cpu_quota) return skip("needs two CPUs and no quota");
  bh::Channel<std::string> lines(16);
  bh::Runtime rt{{.io_cores = 0, .log = [&](std::string_view line) {
                    static_cast<void>(lines.try_send(std::string(line)));
                  }}};
  const std::size_t indices = rt.cpu().worker_count();
  const auto change_to = [&](const Ids& cpus) {
    confine_every_thread(cpus);
    rt.run([] {});
    CHECK(lines.blocking_receive().value_or("").starts_with("the process now has CPU"));
    CHECK(cpus_of(rt.plan().pool("cpu")) == cpus);
    CHECK(rt.cpu().stats().threads == cpus.size());
    CHECK(rt.blocking().run(own_mask) == cpus);
    CHECK(rt.run(rt.io().stat("/")).type == bh::FileType::directory);
    CHECK(rt.cpu().worker_count() == indices);
  };
  set_own_mask({all[0]});
  change_to({all[1]});
  change_to(all);
  CHECK(rt.run(own_mask).size() == 1);
}

TEST_CASE("a pool whose CPU is taken away says so, and is pinned again when that comes back") {
  const Ids all = own_mask();
  if (all.size() < 2) return skip(needs_two_cpus);
  bh::Channel<std::string> lines(16);
  bh::Config config = pinned_to(all[1]);
  config.log = [&](std::string_view line) { static_cast<void>(lines.try_send(std::string(line))); };
  bh::Runtime rt{config};
  const auto fails_to_follow = [&](const Ids& cpus) {
    confine_every_thread(cpus);
    rt.run([] {});
    return lines.blocking_receive().value_or("").find("cannot follow") != std::string::npos;
  };
  CHECK(fails_to_follow({all[0]}));
  CHECK_FALSE(fails_to_follow(all));
  CHECK(rt.run(own_mask) == Ids{all[1]});
}

TEST_CASE("a mask that leaves one core of a larger machine is logged, unless the count is given") {
  const bh::Machine whole = bh::Machine::from_description("core:8 pu:2");
  bh::Machine bound = whole;
  bound.cpus.resize(2);
  const auto log_of = [](const bh::Machine& machine, std::size_t count) {
    std::string log;
    bh::Config config = workers(count);
    config.machine = std::make_shared<bh::Machine>(machine);
    config.log = [&](std::string_view line) { log += line; };
    static_cast<void>(bh::Runtime(config));
    return log;
  };
  CHECK(log_of(bound, 0).find("OMP_PROC_BIND") != std::string::npos);
  CHECK(log_of(bound, 1) == "");
  CHECK(log_of(whole, 0) == "");
  bound.cpuset_cpus = 2;
  CHECK(log_of(bound, 0) == "");
}

std::vector<Ids> masks_under(bh::Pin pin, std::size_t count) {
  const bh::Machine machine = bh::Machine::from_description("pack:2 numa:1 l3:2 core:2 pu:1");
  const bh::Plan plan = bh::make_plan(machine, {.cpu = {{.workers = count, .pin = pin}}});
  std::vector<Ids> masks;
  for (const bh::ThreadPlan& thread : plan.pool("cpu").threads) {
    CHECK(thread.node >= 0);
    masks.push_back(thread.cpus);
  }
  std::ranges::sort(masks);
  return masks;
}

TEST_CASE("pin chooses a CPU, a cache group, a node or nothing") {
  CHECK(masks_under(bh::Pin::cpu, 0) == std::vector<Ids>{{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}});
  CHECK(masks_under(bh::Pin::cache, 0) ==
        std::vector<Ids>{{0, 1}, {0, 1}, {2, 3}, {2, 3}, {4, 5}, {4, 5}, {6, 7}, {6, 7}});
  CHECK(masks_under(bh::Pin::cache, 2) == std::vector<Ids>{{0, 1}, {2, 3}});
  CHECK(std::ranges::count(masks_under(bh::Pin::node, 0), ids(4, 7)) == 4);
  CHECK(masks_under(bh::Pin::none, 3) == std::vector(3, ids(0, 7)));

  bh::Runtime rt{{.io_cores = 0}};
  bh::Config config = rt.config();
  config.cpu[0].pin = bh::Pin::none;
  rt.reconfigure(config);
  CHECK(rt.run(own_mask) == own_mask());
}

/// Two fast cores, eight ordinary ones and two slow ones, through hwloc's own ranking.
bh::Machine hybrid_machine() {
  const TempFolder folder;
  const std::string file = folder.path / "laptop.xml";
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  hwloc_topology_set_synthetic(topology, "core:12 pu:1");
  hwloc_topology_load(topology);
  int efficiency = 0;
  for (const char* list : {"10-11", "0-3,6-9", "4-5"}) {
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(cpus, list);
    REQUIRE(hwloc_cpukinds_register(topology, cpus, efficiency++, 0, nullptr, 0) == 0);
    hwloc_bitmap_free(cpus);
  }
  REQUIRE(hwloc_topology_export_xml(topology, file.c_str(), 0) == 0);
  hwloc_topology_destroy(topology);
  return bh::Machine::from_description(file);
}

TEST_CASE("IO gets an ordinary core, and the first pool's workers the fast ones") {
  const bh::Machine machine = hybrid_machine();
  CHECK(machine.cpus[4].slowness == 0);
  CHECK(machine.cpus[11].slowness == 2);
  const bh::Plan plan =
      bh::make_plan(machine, {.cpu = {{.name = "few", .workers = 2}, {.name = "rest"}}});
  CHECK(plan.io_cpus == Ids{9});
  CHECK(cpus_of(plan.pool("few")) == Ids{4, 5});

  bh::detail::CpuSpread spread(machine);
  std::atomic<bool> moved;
  const bh::detail::CpuSpread::Claim first(spread, "cpu", ids(0, 11), moved);
  CHECK(machine.cpus[static_cast<std::size_t>(first.cpu())].slowness == 0);
}

}  // namespace
