#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "settings.hpp"

namespace backend {

/// Set once for each request. The runtime takes it along to every lane, fork and thread.
inline bh::ContextKey<std::string> trace_id{"trace_id"};
inline constexpr std::size_t longest_trace_id = 64;

/// Lines for standard error, each headed by the current trace id. They go through a bounded queue
/// and an IO pool, so a slow terminal costs lines and never a worker.
class Log {
 public:
  explicit Log(bool verbose) : verbose_(verbose) {}

  void write(std::string_view text);
  /// For what may go wrong with every request at once.
  void problem(std::string_view text);
  void detail(std::string_view text) {
    if (verbose_) write(text);
  }

  /// Writes until `close`. After that, each caller writes its own line, if it need not wait.
  bh::Task<> run(bh::IoPool& io);
  void close() noexcept { lines_.close(); }

 private:
  const bool verbose_;
  bh::Channel<std::string> lines_{4096};
  bh::RateLimiter problems_{{.per_second = 20, .burst = 100}};
  std::atomic<std::size_t> dropped_{0};
};

}  // namespace backend
