// Usage: workloads [NAME]
// A process that runs one workload on two workers until its standard input ends. Without a name it
// lists them, each with the finding that `bulkhead advise` should make on a quiet machine.

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <bulkhead/admin.hpp>
#include <bulkhead/bulkhead.hpp>
#include <iostream>
#include <limits>
#include <mutex>
#include <ranges>
#include <shared_mutex>
#include <thread>
#include <vector>

namespace bh = bulkhead;
using namespace std::chrono_literals;

namespace {

/// About a microsecond of arithmetic for each unit.
void burn(long units) {
  static thread_local volatile std::uint64_t sink = 1;
  std::uint64_t state = sink;
  for (long i = 0; i < 700 * units; ++i) state = (state ^ (state >> 7)) * 0x9e3779b97f4a7c15;
  sink = state | 1;
}

void even_loop(int items, long units) {
  bh::parallel_for(0, items, [units](int) { burn(units); });
}

bh::Task<> burn_as_task(long units) {
  burn(units);
  co_return;
}

void run_jobs(bh::Runtime& runtime, const std::vector<long>& units) {
  std::vector<bh::Future<void>> jobs;
  jobs.reserve(units.size());
  for (const long each : units) jobs.push_back(runtime.cpu().submit([each] { burn(each); }));
  for (bh::Future<void>& job : jobs) job.get();
}

long fibonacci(int n, int cutoff) {
  if (n < 2) return n;
  if (n < cutoff) return fibonacci(n - 1, cutoff) + fibonacci(n - 2, cutoff);
  const auto [left, right] =
      bh::join([=] { return fibonacci(n - 1, cutoff); }, [=] { return fibonacci(n - 2, cutoff); });
  return left + right;
}

void scale_array(bh::Runtime& runtime, const bh::LoopOptions& options) {
  static std::vector<float> values(1 << 22, 1);
  runtime.run([&] {
    for (int pass = 0; pass < 10; ++pass) {
      bh::parallel_for(
          std::size_t{0}, values.size(), [](std::size_t i) { values[i] += 1; }, options);
    }
  });
}

/// Starts `count` coroutines that repeat `step` for ever, and waits for them.
template <class Step>
void repeat_in_jobs(bh::Runtime& runtime, int count, Step step) {
  const auto repeat = [&](int index) -> bh::Task<> {
    while (!bh::this_task::stop_requested()) co_await step(index);
  };
  for (int i = 0; i < count; ++i) std::ignore = runtime.cpu().post(repeat(i), {.name = "session"});
  runtime.cpu().wait_idle();
}

/// Pairs of coroutines that pass a byte back and forth, and compute for each.
void serve_sockets(bh::Runtime& runtime) {
  constexpr std::size_t pairs = 100;
  std::array<int, 2 * pairs> ends{};
  for (std::size_t i = 0; i < ends.size(); i += 2) {
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, &ends[i]) != 0 || write(ends[i], "x", 1) != 1) return;
  }
  repeat_in_jobs(runtime, ends.size(), [&](int index) -> bh::Task<> {
    std::array<std::byte, 1> byte{};
    co_await runtime.io().read_some(ends[index], byte);
    burn(200);
    std::ignore = write(ends[index], byte.data(), 1);
  });
}

struct Workload {
  std::string_view name;
  std::string_view finding;
  void (*round)(bh::Runtime&);
};

std::vector<Workload> healthy() {
  return {
      {"even-loop", "none", [](bh::Runtime& rt) { rt.run([] { even_loop(20'000, 2); }); }},
      {"cheap-loop", "none", [](bh::Runtime& rt) { scale_array(rt, {}); }},
      {"recursion", "none", [](bh::Runtime& rt) { rt.run([] { return fibonacci(37, 22); }); }},
      {"long-batch", "none", [](bh::Runtime& rt) { run_jobs(rt, std::vector(20'000, 1000L)); }},
      {"batch-rounds", "none",
       [](bh::Runtime& rt) { bh::submit_batch(rt.cpu(), std::vector(2000, 300L), burn).get(); }},
      {"light-service", "Cannot tell",
       [](bh::Runtime& rt) {
         std::ignore = rt.cpu().post([] { burn(1000); });
         std::this_thread::sleep_for(2ms);
       }},
  };
}

std::vector<Workload> with_idle_workers() {
  return {
      {"serial-in-job", "serial_section",
       [](bh::Runtime& rt) {
         rt.run([] {
           burn(20'000);
           even_loop(2000, 10);
         });
       }},
      {"serial-in-main", "serial_section",
       [](bh::Runtime& rt) {
         burn(30'000);
         run_jobs(rt, std::vector(40, 500L));
       }},
      {"serial-steps", "serial_section",
       [](bh::Runtime& rt) {
         rt.run([] {
           for (int step = 0; step < 100; ++step) {
             burn(600);
             bh::join([] { burn(300); }, [] { burn(300); });
           }
         });
       }},
      {"serial-consumer", "serial_section",
       [](bh::Runtime& rt) {
         rt.run([]() -> bh::Task<> {
           const auto produce = [](int item) { return burn(100), item; };
           const auto consume = [](int) { burn(1000); };
           co_await bh::map_ordered(std::views::iota(0, 1'000'000), {}, produce, consume);
         });
       }},
      {"uneven-children", "imbalanced_split",
       [](bh::Runtime& rt) {
         rt.run(bh::with_task_group([](bh::TaskGroup& group) -> bh::Task<> {
           for (const long units : {3000, 3000, 40'000}) co_await group.spawn(burn_as_task(units));
         }));
       }},
      {"heavy-first-chunk", "imbalanced_split",
       [](bh::Runtime& rt) {
         rt.run([] {
           bh::parallel_for(0, 200, [](int i) { burn(i < 100 ? 300 : 30); }, {.min_grain = 100});
         });
       }},
      {"uneven-jobs", "imbalanced_split",
       [](bh::Runtime& rt) { run_jobs(rt, {3000, 3000, 3000, 40'000}); }},
      {"uneven-tasks", "imbalanced_split",
       [](bh::Runtime& rt) {
         rt.run([]() -> bh::Task<> {
           co_await bh::when_all(burn_as_task(30'000), burn_as_task(4000));
         });
       }},
  };
}

std::vector<Workload> with_overhead() {
  return {
      {"hot-mutex", "contended_lock",
       [](bh::Runtime& rt) {
         std::mutex lock;
         long sum = 0;
         rt.run([&] {
           bh::parallel_for(0, 1'000'000, [&](int i) {
             const std::lock_guard locked(lock);
             sum += i;
           });
         });
       }},
      {"long-held-lock", "contended_lock",
       [](bh::Runtime& rt) {
         std::shared_mutex lock;
         const auto update = [&](long units) {
           const std::lock_guard locked(lock);
           burn(units);
         };
         bh::submit_batch(rt.cpu(), std::vector(200, 500L), update).get();
       }},
      {"async-mutex", "contended_lock",
       [](bh::Runtime& rt) {
         bh::Mutex lock;
         repeat_in_jobs(rt, 16, [&](int) -> bh::Task<> {
           burn(10);
           const auto guard = co_await lock.lock();
           burn(200);
         });
       }},
      {"grain-of-one", "too_fine", [](bh::Runtime& rt) { scale_array(rt, {.max_grain = 1}); }},
      {"no-cutoff", "too_fine", [](bh::Runtime& rt) { rt.run([] { return fibonacci(34, 0); }); }},
      {"tiny-jobs", "too_fine", [](bh::Runtime& rt) { run_jobs(rt, std::vector(10'000, 0L)); }},
  };
}

std::vector<Workload> short_of_cpus() {
  return {
      {"busy-sockets", "resumption_backlog", serve_sockets},
      {"busy-timers", "resumption_backlog",
       [](bh::Runtime& rt) {
         repeat_in_jobs(rt, 300, [](int) -> bh::Task<> {
           co_await bh::sleep_for(5ms);
           burn(500);
         });
       }},
      {"overload", "compute_saturated",
       [](bh::Runtime& rt) {
         for (int i = 0; i < 8; ++i) std::ignore = rt.cpu().post([] { burn(2000); });
         std::this_thread::sleep_for(2ms);
       }},
  };
}

}  // namespace

int main(int argc, char** argv) {
  for (const auto& group : {healthy(), with_idle_workers(), with_overhead(), short_of_cpus()}) {
    for (const Workload& workload : group) {
      if (argc < 2) std::cout << workload.name << ' ' << workload.finding << '\n';
      if (argc < 2 || workload.name != argv[1]) continue;
      bh::Runtime runtime({.cpu = {{.name = "cpu", .workers = 2}}});
      const bh::Admin admin(runtime);
      std::cout << "ready\n" << std::flush;
      std::thread([] {
        std::cin.ignore(std::numeric_limits<std::streamsize>::max());
        _exit(0);  // The rounds never end.
      }).detach();
      while (true) workload.round(runtime);
    }
  }
  return argc < 2 ? 0 : 2;
}
