#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <system_error>
#include <vector>

#include "io/operation_core.hpp"

struct io_uring;
struct io_uring_sqe;

namespace bulkhead::detail {

/// One io_uring, made and used by a single thread.
///
/// Invariant: the completions owed are at most `depth` calls and `parking_slots_` parked ones, a
/// cancel for each, the wake-up, the poll and the nudge. The completion queue has room for that, so
/// nothing overflows.
class Ring {
 public:
  struct Result {
    OperationCore* op;  ///< Null: the descriptor given to `watch` is readable.
    int value;
  };

  /// Throws std::system_error if the system denies a ring, or is older than Linux 6.1.
  Ring(std::size_t depth, unsigned most_kernel_threads, int wake_event);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  /// No call may be under way.
  ~Ring();

  std::error_code pin_kernel_threads(const std::vector<int>& cpus);

  void start(OperationCore& op) noexcept;
  /// Whether a call on a socket may be started. It waits in the kernel, outside the depth.
  bool has_parking() const noexcept { return parked_ + cancels_owed_ < parking_slots_; }
  /// The call still gives a result, which may be a success.
  void cancel(OperationCore& op) noexcept;
  /// Each counts against the depth, as it may outlast its target.
  std::size_t cancels_owed() const noexcept { return cancels_owed_; }
  /// Asks for one `Result` when `fd` is readable, unless that is asked already.
  void watch(int fd) noexcept;

  /// Whether `exchange` has anything to do. Makes no system call.
  bool has_news() const noexcept;
  /// Submits what was started, and gives the results that are in. They last until the next call.
  std::span<const Result> exchange() noexcept;
  /// Until there is a result or `wake_event` is written to. May return for no reason. Only while
  /// there is no news.
  void sleep() noexcept;

 private:
  struct Exit {
    void operator()(io_uring* ring) const noexcept;
  };

  io_uring_sqe* entry(std::uint64_t tag) noexcept;
  bool needs_entering() const noexcept;
  void nudge() noexcept;

  std::unique_ptr<io_uring, Exit> ring_;
  std::vector<Result> results_;
  std::size_t cancels_owed_ = 0;
  std::size_t parked_ = 0;
  std::size_t parking_slots_ = 0;
  int wake_event_;
  bool has_no_iowait_ = false;  // The kernel has that flag.
  bool wake_event_armed_ = false;
  bool watching_ = false;
  bool nudging_ = false;
};

}  // namespace bulkhead::detail
