#pragma once

#include <algorithm>
#include <array>
#include <bulkhead/bulkhead.hpp>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "bench/suite/suite.hpp"

#ifdef SUITE_HAS_TBB
#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <oneapi/tbb/parallel_scan.h>
#include <oneapi/tbb/parallel_sort.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#endif
#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef SUITE_HAS_TASKFLOW
#include <taskflow/taskflow.hpp>
// Only after the line above.
#include <taskflow/algorithm/for_each.hpp>
#include <taskflow/algorithm/reduce.hpp>
#include <taskflow/algorithm/sort.hpp>
#endif

// A team is a runtime with a given number of threads at work. Workloads are written once, over
// these few calls, so that no side can have a cutoff or a shortcut of its own:
//
//   enter(f)            runs f where the other calls may be made
//   both(f, g)          f() + g(), as two forks
//   fan_out(n, f)       f(0) + ... + f(n - 1), as a few forks
//   for_each(n, f)      a loop, with no grain given
//   sum(n, f)           a reduction, likewise
//   sort(keys), scan(in, out), post(f)
namespace suite {

using Keys = std::vector<std::uint64_t>;

/// Stands for a peer that was not found when the suite was built.
struct Absent {};

/// Where the forks of `fan_out` leave their answers.
using Parts = std::array<Answer, 16>;

inline Answer total(const Parts& parts, int count) {
  return std::accumulate(parts.begin(), parts.begin() + count, Answer{0});
}

template <class F>
Answer sum_range(std::size_t begin, std::size_t end, Answer sum, const F& f) {
  for (std::size_t i = begin; i != end; ++i) sum += f(i);
  return sum;
}

struct Serial {
  static constexpr auto name = "serial";
  explicit Serial(std::size_t /*workers*/) {}

  static Answer enter(auto f) { return f(); }
  static Answer both(auto f, auto g) { return f() + g(); }
  static Answer fan_out(int count, const auto& f) {
    Answer sum = 0;
    for (int i = 0; i < count; ++i) sum += f(i);
    return sum;
  }
  static void for_each(std::size_t count, auto f) {
    for (std::size_t i = 0; i < count; ++i) f(i);
  }
  static Answer sum(std::size_t count, auto f) { return sum_range(0, count, 0, f); }
  static void sort(auto& keys) { std::sort(keys.begin(), keys.end()); }
  static void scan(const auto& in, auto& out) {
    std::inclusive_scan(in.begin(), in.end(), out.begin());
  }
};

inline bh::Config defaults_with(std::size_t workers) { return {.cpu = {{.workers = workers}}}; }

struct Bulkhead {
  static constexpr auto name = "bulkhead";
  explicit Bulkhead(std::size_t workers) : runtime(defaults_with(workers)) {}

  Answer enter(auto f) { return cpu.run(f); }
  void post(auto f) {
    if (cpu.post(std::move(f)) != bh::Status::ok) require(false, "a job was refused");
  }
  static Answer both(auto f, auto g) {
    const auto [first, second] = bh::join(std::move(f), std::move(g));
    return first + second;
  }
  template <class F>
  static Answer fan_out(int count, const F& f, int from = 0) {
    if (count <= 1) return count == 1 ? f(from) : 0;
    return both([=, &f] { return fan_out(count / 2, f, from); },
                [=, &f] { return fan_out(count - count / 2, f, from + count / 2); });
  }
  static void for_each(std::size_t count, auto f) { bh::parallel_for(std::size_t{0}, count, f); }
  static Answer sum(std::size_t count, auto f) {
    return bh::parallel_reduce(std::size_t{0}, count, Answer{0}, f, std::plus<>());
  }
  static void sort(auto& keys) { bh::parallel_sort(keys.begin(), keys.end()); }
  static void scan(const auto& in, auto& out) {
    bh::parallel_scan(in.begin(), in.end(), out.begin());
  }

  bh::Runtime runtime;
  bh::CpuPool& cpu = runtime.cpu();
};

#ifdef SUITE_HAS_TBB
/// The calling thread is one of the `workers`.
struct OneTbb {
  static constexpr auto name = "onetbb";
  using Range = tbb::blocked_range<std::size_t>;
  explicit OneTbb(std::size_t workers) : arena(static_cast<int>(workers)) {}

  Answer enter(auto f) { return arena.execute(f); }
  static Answer both(auto f, auto g) {
    Answer first = 0, second = 0;
    tbb::parallel_invoke([&] { first = f(); }, [&] { second = g(); });
    return first + second;
  }
  static Answer fan_out(int count, const auto& f) {
    if (count <= 1) return count == 1 ? f(0) : 0;
    Parts parts;
    tbb::task_group group;
    for (int i = 1; i < count; ++i) group.run([&, i] { parts[i] = f(i); });
    group.run_and_wait([&] { parts[0] = f(0); });
    return total(parts, count);
  }
  static void for_each(std::size_t count, auto f) {
    tbb::parallel_for(Range(0, count), [f](const Range& range) {
      for (std::size_t i = range.begin(), end = range.end(); i != end; ++i) f(i);
    });
  }
  static Answer sum(std::size_t count, auto f) {
    const auto add = [f](const Range& range, Answer sum) {
      return sum_range(range.begin(), range.end(), sum, f);
    };
    return tbb::parallel_reduce(Range(0, count), Answer{0}, add, std::plus<>());
  }
  static void sort(auto& keys) { tbb::parallel_sort(keys.begin(), keys.end()); }
  static void scan(const auto& in, auto& out) {
    const auto pass = [&](const Range& range, Answer sum, auto is_final) {
      for (std::size_t i = range.begin(), end = range.end(); i != end; ++i) {
        sum += in[i];
        if (is_final) out[i] = sum;
      }
      return sum;
    };
    tbb::parallel_scan(Range(0, in.size()), Answer{0}, pass, std::plus<>());
  }

  tbb::task_arena arena;
};

/// The calling thread stays outside, so the arena keeps no slot for it.
struct OneTbbQueue {
  static constexpr auto name = "onetbb";
  explicit OneTbbQueue(std::size_t workers)
      : limit(tbb::global_control::max_allowed_parallelism, workers + 1),
        arena(static_cast<int>(workers), 0) {}

  void post(auto f) { arena.enqueue(std::move(f)); }

  tbb::global_control limit;
  tbb::task_arena arena;
};
#else
using OneTbb = Absent;
using OneTbbQueue = Absent;
#endif

#ifdef _OPENMP
/// Loops on the default schedule. The calling thread is one of the `workers`.
struct OpenMp {
  static constexpr auto name = "openmp";
  explicit OpenMp(std::size_t workers) { omp_set_num_threads(static_cast<int>(workers)); }

#ifdef KMP_VERSION_MAJOR
  /// LLVM's threads spin for 200 ms after a region, unless that region was told otherwise.
  static void wind_down() {
    const int usual = kmp_get_blocktime();
    kmp_set_blocktime(0);
#pragma omp parallel
    bench::clobber();
    kmp_set_blocktime(usual);
  }
#endif

  static Answer enter(auto f) { return f(); }
  static void for_each(std::size_t count, auto f) {
#pragma omp parallel for firstprivate(f)
    for (std::size_t i = 0; i < count; ++i) f(i);
  }
  static Answer sum(std::size_t count, auto f) {
    Answer sum = 0;
#pragma omp parallel for firstprivate(f) reduction(+ : sum)
    for (std::size_t i = 0; i < count; ++i) sum += f(i);
    return sum;
  }
};

/// The schedule for uneven loops that needs no chunk size.
struct OpenMpGuided : OpenMp {
  static constexpr auto name = "openmp-guided";
  using OpenMp::OpenMp;

  static void for_each(std::size_t count, auto f) {
#pragma omp parallel for schedule(guided) firstprivate(f)
    for (std::size_t i = 0; i < count; ++i) f(i);
  }
  static Answer sum(std::size_t count, auto f) {
    Answer sum = 0;
#pragma omp parallel for schedule(guided) firstprivate(f) reduction(+ : sum)
    for (std::size_t i = 0; i < count; ++i) sum += f(i);
    return sum;
  }
};

struct OpenMpTasks : OpenMp {
  using OpenMp::OpenMp;

  static Answer enter(auto f) {
    Answer answer = 0;
#pragma omp parallel
#pragma omp single
    answer = f();
    return answer;
  }
  static Answer fan_out(int count, const auto& f) {
    if (count <= 1) return count == 1 ? f(0) : 0;
    Parts parts;
    for (int i = 1; i < count; ++i) {
#pragma omp task shared(parts, f) firstprivate(i)
      parts[i] = f(i);
    }
    parts[0] = f(0);
#pragma omp taskwait
    return total(parts, count);
  }
};
#else
using OpenMp = Absent;
using OpenMpGuided = Absent;
using OpenMpTasks = Absent;
#endif

#ifdef SUITE_HAS_TASKFLOW
struct Taskflow {
  static constexpr auto name = "taskflow";
  explicit Taskflow(std::size_t workers) : executor(workers) {}

  Answer enter(auto f) {
    current = &executor;
    return executor.async(f).get();
  }
  static Answer fan_out(int count, const auto& f) {
    if (count <= 1) return count == 1 ? f(0) : 0;
    Parts parts;
    tf::TaskGroup group = current->task_group();
    for (int i = 1; i < count; ++i) group.silent_async([&, i] { parts[i] = f(i); });
    parts[0] = f(0);
    group.corun();
    return total(parts, count);
  }
  static void for_each(std::size_t count, auto f) {
    tf::Taskflow flow;
    flow.for_each_index(std::size_t{0}, count, std::size_t{1}, f);
    current->corun(flow);
  }
  static Answer sum(std::size_t count, auto f) {
    using Range = tf::IndexRange<std::size_t>;
    const auto add = [f](Range range, std::optional<Answer> sum) {
      return sum_range(range.begin(), range.end(), sum.value_or(0), f);
    };
    Answer sum = 0;
    tf::Taskflow flow;
    flow.reduce_by_index(Range(0, count, 1), sum, add, std::plus<Answer>());
    current->corun(flow);
    return sum;
  }
  static void sort(auto& keys) {
    tf::Taskflow flow;
    flow.sort(keys.begin(), keys.end());
    current->corun(flow);
  }

  static inline tf::Executor* current = nullptr;
  tf::Executor executor;
};
#else
using Taskflow = Absent;
#endif

/// Adds a side that calls `run(team, repeats)`. The team is made when the side first runs.
template <class Team, class Run>
void add_side(std::vector<Side>& sides, std::size_t workers, Run run) {
  if constexpr (!std::is_same_v<Team, Absent>) {
    auto with_team = [team = std::shared_ptr<Team>(), workers, run](std::size_t repeats) mutable {
      if (!team) team = std::make_shared<Team>(workers);
      return run(*team, repeats);
    };
    sides.push_back({Team::name, std::move(with_team)});
    if constexpr (requires { Team::wind_down(); }) sides.back().wind_down = Team::wind_down;
  }
}

/// A side for each team, which calls `work(team)`. All the repeats happen inside one `enter`, since
/// entering is a hand-off for a team whose caller stays outside, and free for the others.
template <class... Teams, class Work>
std::vector<Side> sides_of(std::size_t workers, Work work) {
  const auto run = [work](auto& team, std::size_t repeats) {
    return team.enter([&] {
      Answer sum = 0;
      for (std::size_t i = 0; i < repeats; ++i) sum += work(team), bench::clobber();
      return sum;
    });
  };
  std::vector<Side> sides;
  (add_side<Teams>(sides, workers, run), ...);
  return sides;
}

}  // namespace suite
