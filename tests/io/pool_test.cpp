#include <sched.h>

#include <deque>
#include <set>

#include "tests/io/support.hpp"
#include "tests/support/seccomp.hpp"

using namespace test;

namespace {

std::vector<pid_t> threads_named(std::string_view prefix) {
  std::vector<pid_t> found;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (contents_of(task.path() / "comm").starts_with(prefix)) {
      found.push_back(std::stoi(task.path().filename()));
    }
  }
  return found;
}

bool plan_says(const bh::Runtime& rt, const std::string& text) {
  std::ostringstream plan;
  plan << rt.plan();
  return plan.str().find(text) != std::string::npos;
}

void check_io_works(bh::Runtime& rt, const std::string& path) {
  CHECK(rt.run(read_file(rt.io(), path)) == "text");
  const Channel channel;
  auto text = rt.cpu().submit(read_text(rt.io(), channel.out));
  rt.run(rt.io().write_all(channel.in, "piped"));
  CHECK(text.get() == "piped");
}

}  // namespace

TEST_CASE("a coroutine resumes in the pool that it left") {
  bh::Config config = io_config(each_backend());
  config.cpu.push_back({.name = "other", .workers = 1});
  config.io.push_back({.name = "disk", .threads = 2, .backend = config.io[0].backend});
  bh::Runtime rt(config);
  CHECK_THROWS_AS(rt.io("nope"), bh::UsageError);
  const auto stays_in = [&](std::string pool) -> bh::Task<> {
    for (int i = 0; i < 200; ++i) {
      static_cast<void>(co_await rt.io("disk").stat("/"));
      std::array<char, 16> name{};
      pthread_getname_np(pthread_self(), name.data(), name.size());
      CHECK(std::string_view(name.data()).starts_with(pool));
    }
  };
  auto first = rt.cpu().submit(stays_in("cpu"));
  auto second = rt.cpu("other").submit(stays_in("other"));
  rt.blocking().run(stays_in("blocking"));
  first.get();
  second.get();
  CHECK(rt.io("disk").stats().ok == 600);
  CHECK(rt.io().stats().submitted == 0);
}

TEST_CASE("a coroutine uses the IO thread of its own node") {
  bh::Runtime rt({.io = {{.backend = each_backend()}}});
  const bh::Plan plan = rt.plan();
  if (plan.pool("io").threads.size() < 2) return skip("this needs two nodes: use tools/numa-vm");
  for (const bh::ThreadPlan& thread : plan.pool("io").threads) {
    // The kernel resolves this link for the thread that makes the call.
    auto status = read_file(rt.io(), "/proc/thread-self/stat");
    const pid_t opener =
        std::stoi(rt.run(std::move(status), {.node = thread.node, .strict_node = true}));
    cpu_set_t mask;
    REQUIRE(sched_getaffinity(opener, sizeof mask, &mask) == 0);
    CHECK(CPU_COUNT(&mask) == std::ssize(thread.cpus));
    CHECK(CPU_ISSET(thread.cpus[0], &mask));
  }
}

TEST_CASE("shutdown ends a sleeper, a pending read and a pending write, each once") {
  const bh::IoBackend backend = each_backend();
  const Channel silent(Channel::fifo);
  const Channel full(Channel::socket);
  const std::string data(1 << 20, 'x');
  const std::size_t before = open_descriptors();
  bh::Runtime rt(io_config(backend));
  auto sleeper = rt.cpu().submit(bh::sleep_for(1h));
  auto reader = rt.cpu().submit(read_text(rt.io(), silent.out));
  auto writer = rt.cpu().submit(rt.io().write_all(full.in, data));
  until_active(rt.io(), 2);
  const bh::ShutdownReport report = rt.shutdown(1ms);
  CHECK(!report.drained);
  CHECK(report.stuck.empty());
  CHECK(sleeper.result().status() == bh::Status::cancelled);
  CHECK(reader.result().status() == bh::Status::cancelled);
  CHECK(writer.result().status() == bh::Status::cancelled);
  CHECK(rt.io().stats().cancelled == 2);
  CHECK(rt.io().stats().threads == 0);
  check_balanced(rt.io().stats());
  CHECK(open_descriptors() == before);
}

TEST_CASE("a job may go on doing IO while the runtime drains") {
  const Folder folder;
  const Channel channel;
  bh::Runtime rt(io_config(each_backend()));
  auto job = rt.cpu().submit([&]() -> bh::Task<std::string> {
    co_return co_await read_file(rt.io(), folder / co_await read_text(rt.io(), channel.out));
  });
  folder.file("a", "text");
  const std::jthread feeder([&] {
    until([&] { return rt.io().state() == bh::State::draining; });
    channel.put("a");
  });
  CHECK(rt.shutdown(1h).drained);
  CHECK(job.get() == "text");
}

TEST_CASE("an IO pool that is shut down alone cancels, then rejects all but close") {
  const Folder folder;
  const Channel channel;
  bh::Runtime rt(io_config(each_backend()));
  bh::File file = rt.run(rt.io().open(folder.file("a")));
  const int fd = file.fd();
  auto reader = rt.cpu().submit(read_text(rt.io(), channel.out));
  until_active(rt.io(), 1);
  CHECK(rt.io().shutdown_now().stuck.empty());
  CHECK_THROWS_AS(reader.get(), bh::Cancelled);
  CHECK(mentions(error_of<bh::Rejected>(rt, file.sync()), "shut down"));
  CHECK_THROWS_AS(rt.io().reconfigure(rt.io().config()), bh::UsageError);
  rt.run(file.close());
  CHECK(fcntl(fd, F_GETFD) == -1);
  check_balanced(rt.io().stats());
}

TEST_CASE("files outlive their runtime") {
  const Folder folder;
  const bh::IoBackend backend = each_backend();
  const std::size_t before = open_descriptors();
  {
    std::array<bh::File, 2> files;
    {
      bh::Runtime rt(io_config(backend));
      for (bh::File& file : files) file = rt.run(rt.io().open(folder.file("a")));
    }
    bh::Runtime later(workers(1));
    CHECK_THROWS_AS(later.run(files[0].sync()), bh::Rejected);
    later.run(files[0].close());
  }
  CHECK(open_descriptors() == before);
}

TEST_CASE("reads survive the end of the threads that started them") {
  bh::Config config = io_config(each_backend());
  config.blocking[0].keep_alive = 0s;
  bh::Runtime rt(config);
  const std::array<Channel, 2> channels;
  bh::Future<std::string> from_worker;
  std::jthread([&] { from_worker = rt.cpu().submit(read_text(rt.io(), channels[0].out)); }).join();
  auto from_blocking = rt.blocking().submit(read_text(rt.io(), channels[1].out));
  until_active(rt.io(), 2);
  auto fewer = rt.cpu().config();
  fewer.workers = 1;
  rt.cpu().reconfigure(fewer);
  until([&] { return std::ranges::count(rt.dump().threads, "cpu", &bh::ThreadInfo::pool) == 1; });
  for (const Channel& channel : channels) channel.put("x");
  CHECK(from_worker.get() == "x");
  CHECK(from_blocking.get() == "x");
}

TEST_CASE("reconfiguring under load loses nothing") {
  const Folder folder;
  const std::string path = folder.file("a", "text");
  const std::string data = random_bytes(1 << 20);
  bh::Runtime rt(io_config(each_backend()));
  bh::IoPool& io = rt.io();
  std::deque<Channel> channels;
  std::vector<bh::Future<std::string>> pending;
  pending.reserve(12);
  for (std::size_t i = 0; i < 12; ++i) {
    pending.push_back(
        rt.cpu().submit(read_text(io, channels.emplace_back(channel_kinds[i % 3]).out)));
  }
  Channel slow;
  auto half_written = rt.cpu().submit(io.write_all(slow.in, data));
  until_active(io, 13);

  std::atomic<bool> enough{false};
  std::atomic<int> rounds{0};
  const auto load = [&]() -> bh::Task<> {
    for (; !enough; ++rounds) {
      const std::string text = co_await read_file(io, path);
      CHECK(text == "text");
    }
  };
  auto loads = rt.cpu().submit(bh::when_all(load, load, load, load, load, load));
  std::mt19937_64 random(seed());
  for (int i = 0; i < 20; ++i) {
    until([&, seen = rounds.load()] { return rounds > seen + 10; });
    bh::IoPoolConfig config = io.config();
    config.threads = 1 + random() % 4;
    config.depth = 1 + random() % 8;
    io.reconfigure(config);
    CHECK(io.config().depth == config.depth);
    CHECK(io.stats().threads == config.threads);
  }
  enough = true;
  static_cast<void>(loads.get());

  const bh::IoPoolConfig kept = io.config();
  bh::IoPoolConfig bad = kept;
  bad.threads = 7;
  bad.depth = 0;
  CHECK_THROWS_AS(io.reconfigure(bad), bh::UsageError);
  CHECK(io.config().threads == kept.threads);

  pending[0].cancel();
  CHECK(pending[0].result().status() == bh::Status::cancelled);
  for (std::size_t i = 1; i < pending.size(); ++i) {
    channels[i].put(std::to_string(i));
    CHECK(pending[i].get() == std::to_string(i));
  }
  std::string received;
  while (received.size() < data.size()) received += rt.run(read_text(io, slow.out, 1 << 16));
  half_written.get();
  CHECK((received == data));
  io.wait_idle();
  check_balanced(io.stats());
}

TEST_CASE("many writes and syncs use a bounded number of threads, all on the pool's CPUs") {
  const Folder folder;
  bh::Config config = io_config(each_backend());
  const int cpu = bh::Machine::detect().cpus.back().id;
  config.io[0].name = "disk";
  config.io[0].cpus = {cpu};
  bh::Runtime rt(config);
  const auto store = [&](int i) -> bh::Task<> {
    const bh::File file = co_await rt.io().open(folder / std::to_string(i), {.create = true});
    co_await file.write("text", 0);
    co_await file.sync();
  };
  std::vector<bh::Task<>> stores;
  stores.reserve(200);
  for (int i = 0; i < 200; ++i) stores.push_back(store(i));
  rt.run(bh::when_all(std::move(stores)));

  // Idle helpers of either kind stay for seconds.
  std::vector<pid_t> threads = threads_named("disk");
  for (const pid_t owner : threads_named("disk")) {
    for (const pid_t id : threads_named("iou-wrk-" + std::to_string(owner))) threads.push_back(id);
  }
  CHECK(threads.size() > 1);
  CHECK(threads.size() <= 1 + 2 * 16);
  for (const pid_t thread : threads) {
    cpu_set_t mask;
    if (sched_getaffinity(thread, sizeof mask, &mask) != 0) continue;
    CHECK(CPU_COUNT(&mask) == 1);
    CHECK(CPU_ISSET(cpu, &mask));
  }
}

TEST_CASE("an IO thread with a read pending sleeps until something happens") {
  bh::Config config = io_config(each_backend());
  config.io[0].name = "disk";
  const Channel channel;
  bh::Runtime rt(config);
  auto text = rt.cpu().submit(read_text(rt.io(), channel.out));
  until_active(rt.io(), 1);
  const std::string status = "/proc/self/task/" + std::to_string(threads_named("disk").at(0));
  const auto switches = [&] {
    const std::string all = contents_of(status + "/status");
    const bool asleep = all.find("State:\tS") != std::string::npos;
    return asleep ? all.substr(all.find("voluntary_ctxt_switches")) : std::string();
  };
  // A thread that polled would never stay asleep for so long.
  until([&] {
    const std::string before = switches();
    rt.run(bh::sleep_for(150ms));
    return !before.empty() && switches() == before;
  });
  channel.put("x");
  CHECK(text.get() == "x");
}

TEST_CASE("where io_uring is denied the fallback serves, unless a ring is demanded") {
  const Folder folder;
  const std::string path = folder.file("a", "text");
  const auto check = [&] {
    {
      bh::Runtime rt(io_config(bh::IoBackend::automatic));
      CHECK(rt.io().backend() == bh::IoBackend::fallback);
      CHECK(plan_says(rt, "it uses the fallback"));
      bh::IoPoolConfig demand = rt.io().config();
      demand.backend = bh::IoBackend::io_uring;
      CHECK_THROWS_AS(rt.io().reconfigure(demand), std::system_error);
      CHECK(rt.io().config().backend == bh::IoBackend::automatic);
      check_io_works(rt, path);
    }
    CHECK_THROWS_AS(bh::Runtime(io_config(bh::IoBackend::io_uring)), std::system_error);
    bh::Config strict = io_config(bh::IoBackend::automatic);
    strict.strict = true;
    CHECK_THROWS_AS(bh::Runtime{strict}, std::system_error);
  };
  with_denied({"io_uring_setup"}, EPERM, check);
  with_denied({"io_uring_setup"}, ENOSYS, check);
  with_denied({"io_uring_enter"}, EPERM, check);
  with_denied({"io_uring_register"}, EPERM, check);
}

TEST_CASE("a lack of locked memory degrades a pool, or fails naming the limit, and leaks nothing") {
  const Folder folder;
  const std::string path = folder.file("a", "text");
  if (bh::Runtime().io().backend() != bh::IoBackend::io_uring)
    return skip("io_uring is denied here");
  // Only the third ring is large enough to be refused.
  const scmp_arg_cmp is_large{.arg = 0, .op = SCMP_CMP_GE, .datum_a = 4096, .datum_b = 0};
  const auto check = [&] {
    const std::size_t before = open_descriptors();
    bh::Config config = io_config(bh::IoBackend::automatic);
    config.io = {{.name = "small", .threads = 2}, {.name = "third", .threads = 1, .depth = 4096}};
    {
      bh::Runtime rt(config);
      CHECK(plan_says(rt, "RLIMIT_MEMLOCK"));
      CHECK(rt.io("small").backend() == bh::IoBackend::io_uring);
      CHECK(rt.io("third").backend() == bh::IoBackend::fallback);
      CHECK(rt.run(rt.io("third").stat(path)).size == 4);
    }
    config.io[1].backend = bh::IoBackend::io_uring;
    CHECK_THROWS_WITH(bh::Runtime{config}, doctest::Contains("RLIMIT_MEMLOCK"));
    CHECK(open_descriptors() == before);
  };
  with_denied({"io_uring_setup"}, ENOMEM, check, &is_large);
}

TEST_CASE("no descriptor is inherited across exec") {
  const Folder folder;
  const auto inherited = [] {
    std::set<int> found;
    for (int fd = 0; fd < 256; ++fd) {
      if (fcntl(fd, F_GETFD) == 0) found.insert(fd);
    }
    return found;
  };
  for (int i = 0; i < 100; ++i) folder.file(std::to_string(i) + std::string(200, 'n'));
  const std::set<int> before = inherited();
  bh::Runtime rt(io_config(each_backend()));
  const bh::File file = rt.run(rt.io().open(folder / "a", {.create = true}));
  bh::Directory half_read = rt.io().list(folder.path());
  CHECK(rt.run(half_read.next()));
  CHECK((inherited() == before));
}

TEST_CASE("a forked child can drop its parent's file without touching the parent's pool") {
  const Folder folder;
  bh::Runtime rt(io_config(each_backend()));
  bh::File file = rt.run(rt.io().open(folder.file("a")));
  in_child([&] {
    const int fd = file.fd();
    CHECK_THROWS_AS(rt.run(file.sync()), bh::UsageError);
    file = {};
    CHECK(fcntl(fd, F_GETFD) == -1);
  });
  rt.run(file.close());
}

TEST_CASE("idle IO threads do not count as waiting for IO") {
  constexpr std::size_t threads = 32;
  const bh::Runtime rt({.io = {{.name = "disk", .threads = threads, .backend = each_backend()}}});
  // The count is the whole machine's, so other programs may raise it for a while.
  until([&] {
    const auto asleep = std::ranges::count_if(threads_named("disk"), [](pid_t thread) {
      return contents_of("/proc/self/task/" + std::to_string(thread) + "/status")
                 .find("State:\tS") != std::string::npos;
    });
    const std::string stat = contents_of("/proc/stat");
    const std::string field = "procs_blocked ";
    return asleep == threads && std::stoul(stat.substr(stat.find(field) + field.size())) < threads;
  });
  CHECK(rt.metrics().pools.at(1).rings.size() == threads);
}
