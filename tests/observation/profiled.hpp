#pragma once

// A runtime whose profiles read a fake clock, and programs whose work and span are known.

#include <algorithm>
#include <map>
#include <random>

#include "runtime/pools/pool_core.hpp"
#include "tests/pools/rig.hpp"

namespace test {

using std::chrono::nanoseconds;

/// Each thread's CPU time, which moves only by `spend`.
class FakeCpuTime {
 public:
  static void use_in(bh::Runtime& runtime) {
    bh::detail::Access::core(runtime.cpu()).services().probes.profiler.fake_clock = &read;
  }

  static void spend(nanoseconds time) {
    clockid_t own{};
    pthread_getcpuclockid(pthread_self(), &own);
    const std::lock_guard locked(lock_);
    times_[own] += time;
  }

 private:
  static nanoseconds read(clockid_t clock, bh::detail::WorkClock::Reading /*either*/) {
    const std::lock_guard locked(lock_);
    return times_[clock];
  }

  static inline std::mutex lock_;
  static inline std::map<clockid_t, nanoseconds> times_;
};

inline void spend(nanoseconds time) { FakeCpuTime::spend(time); }

struct Profiled : bh::Runtime {
  explicit Profiled(std::size_t threads = 2) : Runtime({.cpu = {{.workers = threads}}, .io = {}}) {
    FakeCpuTime::use_in(*this);
  }
};

inline void check_times(const bh::WorkAndSpan& seen, nanoseconds work, nanoseconds span) {
  CHECK(seen.work.count() == work.count());
  CHECK(seen.span.count() == span.count());
}

inline void wide_loop(int items, nanoseconds each) {
  bh::parallel_for(0, items, [&](int) { spend(each); }, {.max_grain = 1});
}

/// A program of series and parallel parts, which knows its own work and span.
struct Shape {
  enum Way : unsigned char { leaf, series, join, loop, scope, when_all, futures, group, ways };

  static Shape random(std::mt19937_64& dice, int depth, bool may_await) {
    Shape shape;
    shape.way = depth == 0 ? leaf : static_cast<Way>(dice() % (may_await ? ways : when_all));
    shape.own = shape.work = shape.span = nanoseconds(1 + dice() % 1000);
    shape.may_await = may_await && (shape.way == series || shape.way >= when_all);
    const std::size_t count = shape.way == leaf ? 0 : shape.way == join ? 2 : 1 + dice() % 4;
    for (std::size_t i = 0; i < count; ++i) {
      const Shape& part = shape.parts.emplace_back(random(dice, depth - 1, shape.may_await));
      shape.work += part.work;
      shape.span = shape.way == series ? shape.span + part.span
                                       : std::max(shape.span, shape.own + part.span);
    }
    return shape;
  }

  void call() const {
    spend(own / 2);
    if (way == series) {
      for (const Shape& part : parts) part.call();
    } else if (way == join) {
      bh::join([&] { parts[0].call(); }, [&] { parts[1].call(); });
    } else if (way == loop) {
      const auto item = [&](std::size_t i) { parts[i].call(); };
      bh::parallel_for(std::size_t{0}, parts.size(), item, {.max_grain = 1});
    } else if (way == scope) {
      bh::scope([&](bh::Spawner& spawner) {
        for (const Shape& part : parts) spawner.spawn([&part] { part.call(); });
      });
    }
    spend(own - own / 2);
  }

  bh::Task<> await(bh::Runtime& runtime) const {
    if (!may_await) co_return call();
    spend(own / 2);
    std::vector<bh::Task<>> tasks;
    tasks.reserve(parts.size());
    for (const Shape& part : parts) tasks.push_back(part.await(runtime));
    if (way == series) {
      for (bh::Task<>& task : tasks) co_await task;
      co_await bh::yield();
    } else if (way == when_all) {
      co_await bh::when_all(std::move(tasks));
    } else if (way == futures) {
      std::vector<bh::Future<void>> jobs;
      jobs.reserve(tasks.size());
      for (bh::Task<>& task : tasks) jobs.push_back(runtime.cpu().submit(std::move(task)));
      for (bh::Future<void>& job : jobs) co_await std::move(job);
    } else {
      const auto body = [&](bh::TaskGroup& children) -> bh::Task<> {
        for (bh::Task<>& task : tasks) co_await children.spawn(std::move(task));
      };
      co_await bh::with_task_group(body);
    }
    spend(own - own / 2);
  }

  Way way = leaf;
  bool may_await = false;
  nanoseconds own{}, work{}, span{};
  std::vector<Shape> parts;
};

}  // namespace test
