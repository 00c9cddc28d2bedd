#pragma once

#include <array>
#include <cstddef>

#include "bulkhead/detail/base/list.hpp"
#include "bulkhead/detail/scheduler/fork_latch.hpp"

namespace bulkhead::detail {

class StopScope;
struct Node;

/// A plain function's work that another worker may take: a branch of `join`, a piece of a loop, or
/// what a `Spawner` was given.
class Fork {
 public:
  struct Origin {
    StopScope* scope;
    ForkLatch<>* latch;  ///< That its joiner waits on. Many forks may share one.
  };

  virtual Origin origin() noexcept = 0;

  /// For a thief. True if it must open the latch. Otherwise the latch too may be gone on return.
  virtual bool run_stolen() noexcept = 0;

 protected:
  ~Fork() = default;
};

/// How many joins, nested one in another, can each help with the work below.
inline constexpr std::size_t ancestry_depth = 15;

/// A fork that waits in no deque, with what a thief would have learned from its victim.
struct SetAside {
  Fork* fork;
  Node* node;
  bool strict;
  std::array<ForkLatch<>*, ancestry_depth> ancestors;
  ListLink<SetAside> link;
};

/// Any thread. Offers a fork that `WorkQueues::describe` has described to its joiner and to idle
/// workers. Whoever takes it calls `run_stolen`, and it may then be set aside again.
void set_aside(SetAside& entry) noexcept;

}  // namespace bulkhead::detail
