#include <hwloc.h>

#include <thread>

#include "tests/support/seccomp.hpp"
#include "tests/topology/support.hpp"

namespace {

using namespace test;
using doctest::Contains;

TEST_CASE("a description gives cores, cache groups and nodes") {
  const auto machine = bh::Machine::from_description("pack:2 numa:1 l3:2 l2:2 core:1 pu:2");
  REQUIRE(cpus_of(machine) == ids(0, 15));
  for (const auto& cpu : machine.cpus) {
    CHECK(cpu.core == cpu.id / 2 * 2);
    CHECK(cpu.cache_group == cpu.id / 4 * 4);
    CHECK(cpu.node == cpu.id / 8);
  }
  CHECK(machine.nodes.at(1).distances == Ids{20, 10});
  CHECK_FALSE(machine.is_this_host);
}

TEST_CASE("a CPU that several nodes cover belongs to the narrowest") {
  const auto machine = bh::Machine::from_description("[numa] pack:2 [numa] [numa] core:2 pu:1");
  REQUIRE(machine.nodes.size() == 5);
  CHECK(machine.cpus[0].node == machine.cpus[1].node);
  CHECK(machine.cpus[1].node != machine.cpus[2].node);
  CHECK(bh::make_plan(machine, {}).pool("io").threads.size() == 4);
}

TEST_CASE("an XML file gives sparse ids, distances and a node without memory") {
  const TempFolder folder;
  const std::string file = folder.path / "machine.xml";
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  hwloc_topology_set_synthetic(topology,
                               "pack:2 [numa(memory=1GB indexes=7,2)] pu:1(indexes=3,90)");
  REQUIRE(hwloc_topology_load(topology) == 0);
  hwloc_get_numanode_obj_by_os_index(topology, 7)->attr->numanode.local_memory = 0;
  REQUIRE(hwloc_topology_export_xml(topology, file.c_str(), 0) == 0);
  hwloc_topology_destroy(topology);
  // As text, because hwloc 2.4 has no call that names a matrix.
  std::string xml;
  std::getline(std::ifstream(file), xml, '\0');
  xml.insert(xml.rfind("</topology>"),
             R"(<distances2 type="NUMANode" nbobjs="2" kind="5" name="NUMALatency" indexing="os">)"
             R"(<indexes length="4">7 2 </indexes><u64values length="12">10 31 32 10 </u64values>)"
             "</distances2>");
  folder.write("machine.xml", xml);

  const auto machine = bh::Machine::from_description(file);
  REQUIRE(cpus_of(machine) == Ids{3, 90});
  CHECK(machine.cpus[0].node == 7);
  CHECK(machine.nodes[0].id == 2);
  CHECK(machine.nodes[0].distances == Ids{10, 32});
  CHECK(machine.nodes[1].distances == Ids{31, 10});
  CHECK(machine.nodes[0].has_memory);
  CHECK_FALSE(machine.nodes[1].has_memory);
}

TEST_CASE("a bad description is an error, and never this host") {
  const TempFolder folder;
  folder.write("bad.xml", "<nothing");
  for (const std::string& input :
       {std::string("sockets:two"), std::string(), (folder.path / "bad.xml").string(),
        (folder.path / "missing.xml").string()}) {
    CHECK_THROWS_WITH_AS(bh::Machine::from_description(input), Contains("describes no machine"),
                         bh::UsageError);
  }
}

TEST_CASE("the detected CPUs and their nodes are the kernel's") {
  const Ids before = own_mask();
  const auto machine = bh::Machine::detect();
  CHECK(machine.is_this_host);
  CHECK(cpus_of(machine) == before);
  CHECK(own_mask() == before);
  std::thread([&] {
    for (const auto& cpu : machine.cpus) {
      set_own_mask({cpu.id});
      unsigned node = 0;
      getcpu(nullptr, &node);
      CHECK(cpu.node == static_cast<int>(node));
      CHECK(bh::Machine::detect().caller_node == cpu.node);
    }
  }).join();
}

TEST_CASE("a pinned thread still sees the whole process's mask") {
  const Ids all = own_mask();
  if (all.size() < 2) return skip("needs two CPUs");
  std::thread([&] {
    set_own_mask({all.back()});
    CHECK(cpus_of(bh::Machine::detect()) == all);
  }).join();
}

TEST_CASE("under taskset, every planned thread is inside the mask") {
  const Ids all = cpus_of(bh::Machine::detect());
  if (all.size() < 2) return skip("needs two CPUs");
  in_child([&] {
    const Ids mask{all.back()};
    set_own_mask(mask);
    const auto plan = bh::make_plan(bh::Machine::detect(), {});
    for (const auto& pool : plan.pools) CHECK(cpus_of(pool) == mask);
    CHECK(plan.service.cpus == mask);
    CHECK(plan.pool("cpu").threads.size() == 1);
  });
}

TEST_CASE("when the mask cannot be read, nothing is pinned") {
  with_denied({"sched_getaffinity"}, EPERM, [] {
    const auto machine = bh::Machine::detect();
    CHECK_FALSE(machine.cpus.empty());
    CHECK_FALSE(machine.is_this_host);
  });
}

TEST_CASE("a real cpuset and quota are followed as they change") {
  const char* root = std::getenv("NUMA_VM_CGROUP");
  if (root == nullptr) return skip("changes cgroups, so it runs only under tools/numa-vm");
  const auto cpus = one_cpu_per_node();
  if (cpus.size() < 2) return skip("needs two nodes with memory");
  const auto group = std::filesystem::path(root) / "machine-test";
  std::filesystem::create_directories(group / "leaf");
  in_child([&] {
    const auto set = [&](const char* file, const auto& value) {
      REQUIRE((std::ofstream(group / file) << value << std::flush).good());
    };
    set("leaf/cgroup.procs", getpid());
    CHECK_FALSE(bh::Machine::detect().cpu_quota);
    set("cpu.max", "150000 100000");
    CHECK(bh::Machine::detect().cpu_quota == 1.5);
    CHECK(bh::make_plan(bh::Machine::detect(), {}).pool("cpu").threads.size() == 2);
    set("cpuset.cpus", cpus[1].id);
    set("cpuset.mems", cpus[0].node);
    const auto machine = bh::Machine::detect();
    CHECK(cpus_of(machine) == Ids{cpus[1].id});
    for (const auto& node : machine.nodes) CHECK(node.has_memory == (node.id == cpus[0].node));
  });
  std::filesystem::remove(group / "leaf");
  std::filesystem::remove(group);
}

}  // namespace
