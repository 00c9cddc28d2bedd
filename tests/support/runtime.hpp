#pragma once

#include <doctest/doctest.h>

#include <bulkhead/bulkhead.hpp>
#include <cstddef>
#include <latch>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace bh = bulkhead;
using namespace std::chrono_literals;

namespace test {

/// One compute pool and nothing else.
inline bh::Config workers(std::size_t count) {
  return {.cpu = {{.workers = count}}, .io = {}, .blocking = {}};
}

/// Holds the threads of a pool inside jobs until `open` is called, or the blocker ends.
class Blocker {
 public:
  /// Returns once all of the jobs are running.
  explicit Blocker(bh::Pool& pool, std::ptrdiff_t jobs = 1) {
    const auto started = std::make_shared<std::latch>(jobs);
    for (std::ptrdiff_t i = 0; i < jobs; ++i) {
      auto hold = [started, gate = gate_] {
        started->count_down();
        gate->wait();
      };
      REQUIRE(pool.post(hold, {.name = "blocker"}) == bh::Status::ok);
    }
    started->wait();
  }
  Blocker(const Blocker&) = delete;
  Blocker& operator=(const Blocker&) = delete;
  ~Blocker() { open(); }

  void open() {
    if (!std::exchange(opened_, true)) gate_->count_down();
  }

 private:
  std::shared_ptr<std::latch> gate_ = std::make_shared<std::latch>(1);
  bool opened_ = false;
};

/// Collects what goes to `on_error`. Declare it before the runtime.
class Errors {
 public:
  struct Entry {
    std::string pool;
    std::string job;
    bh::Status status;
    std::string message;
    bh::Status thrown;  ///< What the exception stands for.
  };

  bh::Config watch(bh::Config config) {
    config.on_error = [this](const bh::ErrorReport& report) {
      const std::lock_guard locked(lock_);
      entries_.push_back({std::string(report.pool), std::string(report.job), report.status,
                          bh::message_of(report.error), bh::detail::status_of(report.error)});
    };
    return config;
  }

  std::vector<Entry> all() const {
    const std::lock_guard locked(lock_);
    return entries_;
  }

 private:
  mutable std::mutex lock_;
  std::vector<Entry> entries_;
};

/// For a state that no latch can announce. The case's time limit ends a wait that is in vain.
template <class Condition>
void until(Condition&& holds) {
  while (!holds()) std::this_thread::yield();
}

inline void check_balanced(const bh::Stats& stats) {
  CHECK(stats.submitted ==
        stats.ok + stats.failed + stats.rejected + stats.timed_out + stats.cancelled);
  CHECK(stats.queued == 0);
  CHECK(stats.active == 0);
}

}  // namespace test
