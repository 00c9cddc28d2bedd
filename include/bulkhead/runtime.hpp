#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "bulkhead/config.hpp"
#include "bulkhead/io_pool.hpp"
#include "bulkhead/plan.hpp"
#include "bulkhead/pool.hpp"

namespace bulkhead {

/// Owns the pools, the timers and their threads. There is no global one.
class Runtime {
 public:
  /// Pools "cpu", "io" and "blocking", sized from the machine.
  Runtime();
  explicit Runtime(Config config);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// Drains without a limit, logging what it waits for. During unwinding it cancels first.
  ~Runtime();

  /// Without a name, the first pool of the kind.
  CpuPool& cpu(std::string_view name = {});
  IoPool& io(std::string_view name = {});
  BlockingPool& blocking(std::string_view name = {});

  template <Work W>
  detail::WorkResult<W> run(W&& work, const JobOptions& options = {}) {
    return cpu().run(std::forward<W>(work), options);
  }

  /// Where the threads are, why, and what the system refused.
  Plan plan() const;

  /// The time on the clock that deadlines follow.
  TimePoint now() const noexcept;

  State state() const noexcept;

  /// Refuses outside work, cancels daemon and periodic jobs, and lets the rest finish. After
  /// `grace` it cancels what is left and waits a short while longer.
  ShutdownReport shutdown(Duration grace);
  ShutdownReport shutdown_now() { return shutdown({}); }

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace bulkhead
