#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tests/support/runtime.hpp"

namespace test {

using bh::Status;

enum class Kind : unsigned char { compute, blocking };

/// Runs the rest of the case once for each kind of pool.
inline Kind each_kind() {
  Kind kind = Kind::compute;
  SUBCASE("compute pool") { kind = Kind::compute; }
  SUBCASE("blocking pool") { kind = Kind::blocking; }
  return kind;
}

struct Limits {
  std::size_t threads = 1;
  std::size_t capacity = 65536;
  std::size_t max_active = bh::default_max_active;
  bh::WhenFull when_full{};
  bh::Duration max_wait = bh::Duration::never();
  bh::Hooks hooks{};
};

/// A runtime on a manual clock. `pool`, named "main", is the one under test; `cpu` and `db` are
/// roomy bystanders.
struct Rig {
  explicit Rig(Kind kind, const Limits& limits = {})
      : runtime(errors.watch(config_for(kind, limits))),
        pool(kind == Kind::compute ? static_cast<bh::Pool&>(runtime.cpu("main"))
                                   : runtime.blocking("main")) {}

  bh::Config config_for(Kind kind, const Limits& limits) const {
    bh::Config config{.cpu = {{.name = "cpu", .workers = 1}},
                      .io = {},
                      .blocking = {{.name = "db", .max_threads = 4}},
                      .clock = clock};
    auto fill = [&](auto& main) {
      main.name = "main";
      main.capacity = limits.capacity;
      main.max_active = limits.max_active;
      main.when_full = limits.when_full;
      main.max_wait = limits.max_wait;
      main.hooks = limits.hooks;
    };
    if (kind == Kind::compute) {
      fill(config.cpu.emplace_back());
      config.cpu.back().workers = limits.threads;
    } else {
      fill(config.blocking.emplace_back());
      config.blocking.back().max_threads = limits.threads;
    }
    return config;
  }

  /// The counters of `pool`, once it is at rest. Checks that they add up.
  bh::Stats settled() const {
    pool.wait_idle();
    const bh::Stats stats = pool.stats();
    check_balanced(stats);
    return stats;
  }

  /// Moves the clock once that many timers are pending.
  void advance(bh::Duration step, std::size_t timers = 1) const {
    clock->wait_for_timers(timers);
    clock->advance(step);
  }

  Errors errors;
  std::shared_ptr<bh::ManualClock> clock = std::make_shared<bh::ManualClock>();
  bh::Runtime runtime;
  bh::Pool& pool;
  bh::CpuPool& cpu = runtime.cpu("cpu");
  bh::BlockingPool& db = runtime.blocking("db");
};

// Work of few types keeps these files quick to compile.
using Action = std::function<void()>;
using Number = std::function<int()>;
using Coroutine = std::function<bh::Task<int>()>;

inline int one() { return 1; }
inline int boom() { throw std::runtime_error("boom"); }

inline bh::Task<int> nap(bh::Duration length, int value = 1) {
  co_await bh::sleep_for(length);
  co_return value;
}

inline bh::Task<int> forever() { return nap(bh::Duration::never()); }

/// Makes work that shows whether it has run, and whether its closure still exists.
class Probe {
 public:
  Number work() const {
    return [runs = runs_] { return ++*runs; };
  }
  int runs() const { return *runs_; }
  long closures() const { return runs_.use_count() - 1; }

 private:
  std::shared_ptr<std::atomic<int>> runs_ = std::make_shared<std::atomic<int>>(0);
};

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// The message of the `UsageError` that `call` throws, or nothing.
inline std::string misuse(const Action& call) {
  try {
    call();
  } catch (const bh::UsageError& error) {
    return error.what();
  }
  return {};
}

inline bh::ContextKey<std::string> trace;

inline std::string current_trace() { return trace.get() != nullptr ? *trace.get() : "none"; }

}  // namespace test
