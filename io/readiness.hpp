#pragma once

#include <array>
#include <unordered_map>

#include "io/calls.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {

/// Operations that wait for their descriptors to become ready. Both back ends keep them in an
/// epoll set, where any number cost no thread and no room in a ring, and leave at once on a stop.
///
/// In each direction of a descriptor one waiter at a time has the turn, since what is ready for one
/// might block a second. A plain `wait` makes no call, and so needs no turn. A descriptor leaves
/// the set before its last operation ends. Only a `Socket`'s stays after it was found ready,
/// disarmed, which saves a call for each wait.
class DescriptorWatch {
 public:
  DescriptorWatch();

  /// Readable when `collect` has something to give.
  int fd() const noexcept { return epoll_.get(); }
  bool empty() const noexcept { return watched_.empty(); }

  /// Makes `collect` also return when this eventfd is written to.
  void add_wake_event(int wake_event);

  /// Whether the descriptor is of a kind that can be polled. From any thread, for one that is not
  /// in the set.
  bool can_watch(int descriptor) const noexcept;

  /// Gives 0 or an error. EPERM means that the descriptor is of a kind that is always ready.
  int add(OperationCore& op) noexcept;
  /// For an operation that waits, or has the turn.
  void remove(OperationCore& op) noexcept;

  /// Gives the turn that `op` has to the next waiter, without asking the kernel. Null, with nothing
  /// changed, if there is none.
  OperationCore* pass_turn(OperationCore& op) noexcept;

  /// Gives the turn to waiters whose descriptors are ready, and moves them to `ready`. So it does
  /// the plain waits that are over, which have then left the set.
  void collect(bool wait, IoQueue& ready) noexcept;

 private:
  struct Direction {
    IoQueue waiters;
    bool turn_is_taken = false;
  };
  struct Watched {
    IoQueue& queue_for(const OperationCore& op) noexcept {
      return op.code == IoCode::wait ? waits : directions[is_output(op)].waiters;
    }

    std::array<Direction, 2> directions;  // Input, output.
    IoQueue waits;
  };

  static void end_waits(IoQueue& waits, std::uint32_t events, IoQueue& ready) noexcept;
  int update(int fd, const Watched& watched, int action, bool stays = false) noexcept;

  OwnedFd epoll_;
  std::unordered_map<int, Watched> watched_;
};

}  // namespace bulkhead::detail
