#include "runtime/threads/thread.hpp"

#include <linux/capability.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <cfenv>
#include <cstring>
#include <future>
#include <latch>
#include <thread>

#include "bulkhead/node_memory.hpp"
#include "tests/support/seccomp.hpp"
#include "tests/topology/support.hpp"

namespace {

using namespace test;
using bh::detail::Placer;
using bh::detail::Thread;
using bh::detail::ThreadSpec;
using doctest::Contains;

ThreadSpec on(const Ids& cpus, int node = -1) { return {"test", {cpus, node}, {}}; }

void run(Placer& placer, const ThreadSpec& spec, std::function<void()> body) {
  Thread(placer, spec, std::move(body)).join();
}

std::string own_name() {
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  return name.data();
}

bool blocked(int signal) {
  sigset_t mask;
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  return sigismember(&mask, signal) == 1;
}

/// This host with one more node, so that binding is tried even where there is only one.
bh::Machine with_spare_node() {
  auto machine = bh::Machine::detect();
  machine.nodes.push_back({machine.nodes.back().id + 1, false, {}});
  return machine;
}

struct Host {
  Ids all = own_mask();
  Placer placer{bh::Machine::detect(), false};
};

TEST_CASE_FIXTURE(Host, "a thread gets its planned mask, not its creator's") {
  if (all.size() < 2) return skip("needs two CPUs");
  run(placer, on({all[0]}), [&] {
    run(placer, on({all[1]}), [&] { CHECK(own_mask() == Ids{all[1]}); });
    run(placer, on(all), [&] { CHECK(own_mask() == all); });
    CHECK(own_mask() == Ids{all[0]});
  });
  CHECK(own_mask() == all);
  CHECK(placer.refusals().empty());
}

TEST_CASE_FIXTURE(Host, "threads planned for a described machine are not pinned") {
  Placer described(bh::Machine::from_description("pack:4 numa:1 pu:512"), true);
  run(described, on({2000}, 3), [&] { CHECK(own_mask() == all); });
}

TEST_CASE_FIXTURE(Host, "names carry the pool's, stay distinct when shortened and are reused") {
  std::latch finish(1);
  std::vector<std::string> names(36);
  const std::array pools{"image-thumbnails-a", "image-thumbnails-b", "größenänderung"};
  std::vector<Thread> threads;
  threads.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    threads.emplace_back(placer, ThreadSpec{pools[i % 3], {}, {}}, [&, i] {
      names[i] = own_name();
      finish.wait();
    });
  }
  finish.count_down();
  threads.clear();
  CHECK(std::set(names.begin(), names.end()).size() == names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    CHECK(names[i].starts_with(std::string(pools[i % 3], 12)));
  }
  run(placer, {pools[0], {}, {}}, [] { CHECK(own_name() == "image-thumbna-0"); });
  run(placer, {"ééééééé", {}, {}}, [] { CHECK(own_name() == "éééééé-0"); });
}

TEST_CASE_FIXTURE(Host, "a nice value applies to its thread alone") {
  const int before = getpriority(PRIO_PROCESS, 0);
  run(placer, {"low", {}, 19}, [] { CHECK(getpriority(PRIO_PROCESS, 0) == 19); });
  CHECK(getpriority(PRIO_PROCESS, 0) == before);
}

TEST_CASE("without privilege, a low-priority thread still starts threads at the process's") {
  const int normal = getpriority(PRIO_PROCESS, 0);
  if (normal == 19) return skip("already at the lowest priority");
  in_child([&] {
    __user_cap_header_struct self{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> no_capabilities{};
    const rlimit no_raising{};
    REQUIRE(syscall(SYS_capset, &self, no_capabilities.data()) == 0);
    REQUIRE(setrlimit(RLIMIT_NICE, &no_raising) == 0);
    Placer placer(bh::Machine::detect(), true);
    int seen = 19;
    run(placer, {"low", {}, 19}, [&] {
      REQUIRE(setpriority(PRIO_PROCESS, 0, normal) == -1);
      run(placer, on({}), [&] { seen = getpriority(PRIO_PROCESS, 0); });
    });
    CHECK(seen == normal);
  });
}

TEST_CASE_FIXTURE(Host, "a stack has the size asked for, and a guard") {
  ThreadSpec spec = on(all);
  spec.stack_size = (std::size_t{40} << 20) + 4096;
  run(placer, spec, [&] {
    pthread_attr_t attributes;
    REQUIRE(pthread_getattr_np(pthread_self(), &attributes) == 0);
    std::size_t size = 0;
    std::size_t guard = 0;
    pthread_attr_getstacksize(&attributes, &size);
    pthread_attr_getguardsize(&attributes, &guard);
    pthread_attr_destroy(&attributes);
    CHECK(size >= spec.stack_size);
    CHECK(guard >= 65536);
  });
}

TEST_CASE_FIXTURE(Host, "a thread that cannot be made is an error that names its pool") {
  ThreadSpec spec = on(all);
  spec.stack_size = std::size_t{1} << 60;
  CHECK_THROWS_WITH_AS(run(placer, spec, [] { CHECK(false); }),
                       Contains("cannot start a thread for \"test\""), std::system_error);
  CHECK(placer.refusals().empty());
}

TEST_CASE("user code gets the signal mask and rounding mode of the placer's creator") {
  std::thread([] {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &one, nullptr);
    std::fesetround(FE_UPWARD);
    Placer placer(bh::Machine::detect(), false);
    ThreadSpec service = on({});
    service.runs_user_code = false;
    run(placer, service, [&] {
      CHECK((blocked(SIGPIPE) && blocked(SIGTERM) && !blocked(SIGSEGV)));
      std::fesetround(FE_DOWNWARD);
      run(placer, on({}), [] {
        CHECK((blocked(SIGUSR1) && !blocked(SIGTERM)));
        CHECK(std::fegetround() == FE_UPWARD);
      });
    });
    CHECK_FALSE(blocked(SIGTERM));
  }).join();
}

TEST_CASE_FIXTURE(Host, "a running thread can be moved, and moving an ended one does nothing") {
  if (all.size() < 2) return skip("needs two CPUs");
  std::latch moved(1);
  std::promise<pid_t> id;
  Thread thread(placer, on({all[0]}), [&] {
    moved.wait();
    CHECK(own_mask() == Ids{all[1]});
    id.set_value(gettid());
  });
  thread.move_to(placer, {{all[1]}});
  moved.count_down();
  for (const pid_t tid = id.get_future().get(); tgkill(getpid(), tid, 0) == 0;) sched_yield();
  thread.move_to(placer, {{all[0]}});
  CHECK(own_mask() == all);
}

TEST_CASE("a detached thread outlives its placer") {
  std::promise<void> placer_gone;
  std::promise<pid_t> id;
  {
    Placer placer(bh::Machine::detect(), false);
    Thread thread(placer, on(own_mask()), [&] {
      placer_gone.get_future().wait();
      id.set_value(gettid());
    });
    thread.detach();
    CHECK_FALSE(thread.joinable());
  }
  placer_gone.set_value();
  for (const pid_t tid = id.get_future().get(); tgkill(getpid(), tid, 0) == 0;) sched_yield();
}

/// `calls` fail: threads still run and the refusal is noted once, unless `strict` is set.
void check_refusal(std::initializer_list<const char*> calls, const ThreadSpec& spec,
                   const char* message) {
  for (const int error : {EPERM, ENOSYS}) {
    with_denied(calls, error, [&] {
      int ran = 0;
      Placer lenient(with_spare_node(), false);
      for (int i = 0; i < 3; ++i) run(lenient, spec, [&] { ++ran; });
      CHECK(ran == 3);
      REQUIRE(lenient.refusals().size() == 1);
      CHECK(lenient.refusals()[0].starts_with(message));

      Placer strict(with_spare_node(), true);
      CHECK_THROWS_WITH_AS(run(strict, spec, [&] { ++ran; }), Contains(message), std::system_error);
      CHECK(ran == 3);
    });
  }
}

TEST_CASE("refused pinning is noted once, or is an error under strict") {
  check_refusal({"sched_setaffinity"}, on({own_mask()[0]}), "pinning was refused");
}

TEST_CASE("a refused priority is noted once, or is an error under strict") {
  if (getpriority(PRIO_PROCESS, 0) == 19) return skip("already at the lowest priority");
  check_refusal({"setpriority"}, {"low", {}, 19}, "nice 19 for \"low\" was refused");
}

TEST_CASE("refused memory binding is noted once, or is an error under strict") {
  const auto cpu = one_cpu_per_node().at(0);
  const char* message = "memory binding was refused";
  check_refusal({"mbind"}, on({cpu.id}, cpu.node), message);
  check_refusal({"mbind", "set_mempolicy", "get_mempolicy"}, on({cpu.id}, cpu.node), message);
  with_denied({"mbind"}, EPERM, [&] {
    Placer lenient(with_spare_node(), false);
    auto* pages = static_cast<char*>(lenient.allocate_pages(10000, cpu.node));
    CHECK(std::count(pages, pages + 10000, 0) == 10000);
    Placer::free_pages(pages, 10000);
    CHECK(lenient.refusals().size() == 1);
    CHECK_THROWS_AS(Placer(with_spare_node(), true).allocate_pages(1, cpu.node), std::system_error);
  });
}

TEST_CASE("a failed assertion in a child process reaches the parent") {
  const int status = status_of_child([] {
    close(STDERR_FILENO);
    CHECK(getpid() == 0);
  });
  CHECK(status != 0);
}

TEST_CASE_FIXTURE(Host, "stacks and pages are on the planned node, and follow a move") {
  const auto cpus = one_cpu_per_node();
  if (cpus.size() < 2) return skip("needs two nodes with memory");
  const auto check_memory_on = [&](int node) {
    CHECK(bh::node_of(__builtin_frame_address(0)) == node);
    CHECK(bh::node_of(&errno) == node);  // Thread-local storage, which the creator touched.
    void* fresh = placer.allocate_pages(1, -1);
    std::memset(fresh, 1, 1);
    CHECK(bh::node_of(fresh) == node);
    Placer::free_pages(fresh, 1);
  };
  for (const auto& cpu : cpus) {
    run(placer, on({cpu.id}, cpu.node), [&] {
      check_memory_on(cpu.node);
      void* remote = placer.allocate_pages(1, cpus[1].node);
      std::memset(remote, 1, 1);
      CHECK(bh::node_of(remote) == cpus[1].node);
      Placer::free_pages(remote, 1);
    });
  }
  std::latch moved(1);
  Thread thread(placer, on({cpus[0].id}, cpus[0].node), [&] {
    moved.wait();
    check_memory_on(cpus[1].node);
  });
  placer.wait_for_starts();
  thread.move_to(placer, {{cpus[1].id}, cpus[1].node});
  moved.count_down();
  thread.join();
  CHECK(placer.refusals().empty());
}

TEST_CASE("a memory policy set from outside, as by numactl, is left in force") {
  const auto cpus = one_cpu_per_node();
  if (cpus.size() < 2) return skip("needs two nodes with memory");
  in_child([&] {
    bh::detail::IdMask nodes({cpus[0].node});
    REQUIRE(syscall(SYS_set_mempolicy, long{MPOL_BIND}, nodes.words(), nodes.bits()) == 0);
    Placer placer(bh::Machine::detect(), true);
    run(placer, on({cpus[1].id}, cpus[1].node), [&] {
      void* page = placer.allocate_pages(1, cpus[1].node);
      std::memset(page, 1, 1);
      CHECK(bh::node_of(page) == cpus[0].node);
    });
  });
}

TEST_CASE("a node without memory runs threads, with nothing refused") {
  const auto machine = bh::Machine::detect();
  const auto node = std::ranges::find(machine.nodes, false, &bh::Machine::Node::has_memory);
  if (node == machine.nodes.end()) return skip("needs a node without memory");
  const auto cpu = std::ranges::find(machine.cpus, node->id, &bh::Machine::Cpu::node);
  if (cpu == machine.cpus.end()) return skip("needs a CPU on the node without memory");
  Placer placer(machine, true);
  run(placer, on({cpu->id}, cpu->node), [&] {
    CHECK(sched_getcpu() == cpu->id);
    Placer::free_pages(placer.allocate_pages(1, cpu->node), 1);
    const std::pmr::vector<int> data(100, 1, bh::node_memory(cpu->node));
    CHECK(bh::node_of(data.data()).value_or(cpu->node) != cpu->node);
  });
}

}  // namespace
