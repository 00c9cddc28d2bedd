// Usage: planted FAULT [CONFIG_FILE]
// A process with one fault, each so gross and steady that no load on the machine can hide it. It
// prints its metrics port once the fault is in place, and obeys lines on its standard input.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <bulkhead/admin.hpp>
#include <bulkhead/bulkhead.hpp>
#include <concepts>
#include <iostream>
#include <optional>
#include <thread>

namespace bh = bulkhead;
using namespace std::chrono_literals;

namespace {

// Alike once escaped, unless the escaping is careful.
const std::array<std::string, 7> odd_names{
    "say \"hi\"\n# HELP x", "\x1b[2J\x1b]0;title\a", "\xff", "\\xff", "\xc2\x85", "\x85",
    "日本 a&b=c+d"};

// Clang writes the constraint into the symbol's name, which not every demangler can read.
template <std::integral Count>
[[gnu::noinline]] void take_a_nap(Count milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

void query() { std::this_thread::sleep_for(200ms); }

void compute() {
  volatile unsigned sum = 0;
  for (unsigned i = 0; i < 200'000; ++i) sum = sum + i;
}

/// Keeps `count` jobs of one name going, each started when the one before it has ended.
template <class Work>
void keep_going(bh::Runtime& runtime, bh::Pool& pool, int count, const bh::JobOptions& options,
                Work work) {
  for (int i = 0; i < count; ++i) {
    std::ignore = runtime.cpu("driver").post(
        [&pool, options, work]() -> bh::Task<> {
          while (!bh::this_task::stop_requested()) {
            bh::Future<void> job = pool.submit(Work(work), options);
            std::ignore = co_await bh::as_result(std::move(job));
          }
        },
        {.name = "driver", .daemon = true});
  }
}

bh::Task<> read_file(bh::IoPool& io, int times) {
  const bh::File file = co_await io.open("/proc/self/exe");
  std::vector<std::byte> buffer(128 << 10);
  for (int i = 0; i < times; ++i) co_await file.read(buffer, 0);
}

bh::Task<> transfer(bh::Mutex& from, bh::Mutex& to, bh::Event& has_one, bh::Event& other_has_one) {
  const auto first = co_await from.lock();
  has_one.set();
  co_await other_has_one.wait();
  const auto second = co_await to.lock();
}

/// Behind more jobs than a dump lists unasked.
void plant_deadlock(bh::CpuPool& cpu) {
  static bh::Mutex left(odd_names[1]), right("right");
  static bh::Event has_left, has_right;
  for (int i = 0; i < 30; ++i) std::ignore = cpu.post(bh::sleep_for(1h));
  std::ignore = cpu.post(transfer(left, right, has_left, has_right), {.name = "pay"});
  std::ignore = cpu.post(transfer(right, left, has_right, has_left), {.name = "refund"});
}

void plant(bh::Runtime& runtime, const std::string& fault, int silent_pipe) {
  bh::CpuPool& cpu = runtime.cpu("cpu");
  bh::BlockingPool& db = runtime.blocking("db");
  bh::IoPool& io = runtime.io("disk");
  if (fault == "healthy") {
    keep_going(runtime, cpu, 1, {.name = "request"}, [&]() -> bh::Task<> {
      compute();
      co_await read_file(io, 1);
      co_await bh::on(db, query, {.name = "query"});
    });
  } else if (fault == "brisk") {
    // Healthy too: the workers go to sleep between jobs that are shorter than a dump.
    bh::CpuPoolConfig sleepy = cpu.config();
    sleepy.idle_spin = {};
    cpu.reconfigure(sleepy);
    keep_going(runtime, cpu, 2, {.name = "tick"}, [] {});
  } else if (fault == "sleep") {
    keep_going(runtime, cpu, 4, {.name = "nap"}, [] { take_a_nap(300); });
  } else if (fault == "undersized") {
    keep_going(runtime, db, 24, {.name = "query"}, [] { query(); });
  } else if (fault == "hung-call") {
    keep_going(runtime, db, 24, {.name = "query", .timeout = 1s}, [silent_pipe] {
      char byte = 0;
      std::ignore = read(silent_pipe, &byte, 1);
    });
  } else if (fault == "hung-read") {
    keep_going(runtime, cpu, 24, {.name = "fetch"}, [&io, silent_pipe]() -> bh::Task<> {
      std::array<std::byte, 16> buffer;
      co_await bh::with_timeout(
          300ms, [&]() -> bh::Task<> { co_await io.read_some(silent_pipe, buffer); });
    });
  } else if (fault == "shallow") {
    bh::IoPoolConfig shallow = io.config();
    shallow.depth = 1;
    io.reconfigure(shallow);
    keep_going(runtime, cpu, 200, {.name = "scan"}, [&] { return read_file(io, 1'000'000); });
  } else if (fault == "serial") {
    keep_going(runtime, cpu, 1, {.name = "step"}, [] {
      const bh::Region region(odd_names[1]);
      for (int i = 0; i < 20; ++i) compute();
    });
  } else if (fault == "deadlock") {
    plant_deadlock(cpu);
  } else if (fault == "names") {
    for (const std::string& name : odd_names) {
      cpu.run([] {}, {.name = name});
      std::ignore = cpu.post(bh::sleep_for(1h), {.name = name, .daemon = true});
    }
    for (int i = 0; i < 120; ++i) db.run([] {}, {.name = std::to_string(i)});
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const std::string fault = argv[1];
  prctl(PR_SET_PTRACER, getppid());  // Under Yama, for the test and what it starts.

  bh::Config config{.cpu = {{.name = "cpu", .workers = 2}, {.name = "driver", .workers = 1}},
                    .io = {{.name = "disk", .threads = 1}},
                    .blocking = {{.name = "db", .max_threads = 2}},
                    .on_error = [](const bh::ErrorReport&) {},
                    .log = [](std::string_view) {}};
  if (fault == "names") {
    for (const std::string& name : odd_names) config.blocking.push_back({.name = name});
  }
  std::optional<bh::ConfigFile> file;
  if (argc > 2) config = file.emplace(argv[2], config).load();
  std::array<int, 2> silent{};
  if (pipe2(silent.data(), O_CLOEXEC) != 0) return 2;

  bh::Runtime runtime(config);
  std::optional<bh::Admin> admin(std::in_place, runtime,
                                 bh::AdminOptions{.config_file = file, .metrics_port = 0});
  std::optional<bh::Admin> second;
  plant(runtime, fault, silent[0]);
  std::cout << admin->metrics_port() << '\n' << std::flush;

  for (std::string line; std::getline(std::cin, line); std::cout << "done\n" << std::flush) {
    if (line == "exit") std::exit(0);
    if (line == "second") second.emplace(runtime);
    if (line == "fork") {
      const pid_t child = fork();
      if (child == 0) {
        admin.reset();
        _exit(0);
      }
      waitpid(child, nullptr, 0);
    }
  }
  close(silent[1]);
  runtime.shutdown_now();
}
