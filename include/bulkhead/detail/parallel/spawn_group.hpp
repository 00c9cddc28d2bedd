#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/parallel/fork_group.hpp"
#include "bulkhead/detail/scheduler/frame_pool.hpp"
#include "bulkhead/join.hpp"

namespace bulkhead::detail {

class SpawnGroup;

/// A call that a `SpawnGroup` makes once, or drops.
class Spawned : public Fork {
 public:
  /// Ends it, with the call or without. It throws what the call throws.
  virtual void finish(bool calls) = 0;

 protected:
  ~Spawned() = default;

 private:
  friend SpawnGroup;

  Origin origin() noexcept final;
  bool run_stolen() noexcept final;

  SpawnGroup* group_ = nullptr;
  Spawned* next_ = nullptr;
};

/// One that owns its function, and frees itself.
template <class F>
class SpawnedOf final : public Spawned, public PooledObject {
 public:
  template <class From>
  SpawnedOf(std::in_place_t, From&& function) : function_(std::forward<From>(function)) {}

  void finish(bool calls) override {
    const std::unique_ptr<SpawnedOf> owner(this);
    if (calls) static_cast<void>(function_());
  }

 private:
  F function_;
};

/// One thread's stay in a `SpawnGroup`: its caller's, or that of one steal.
struct SpawnFrame {
  SpawnGroup* group;
  WorkQueues* queues;
  std::int64_t credit;       ///< Its share of the group's count.
  std::int64_t offered = 0;  ///< Calls that it has pushed and not popped, stolen ones included.
  std::int64_t bottom = 0;   ///< Of the deque, as it left that.
};

/// Calls that may add more calls, and are all waited for at one place. README.md in
/// runtime/parallel/ shows how they run.
///
/// Invariant: `credit_` is the sum of the credits of all frames, and one for each stolen call that
/// has no frame yet, and for the overflow while that is set aside. A frame that pushes has credit
/// to spare, from which it pays for its stolen calls as it ends. So zero means that all have ended.
class SpawnGroup final : public ForkGroup, private Fork {
 public:
  SpawnGroup() noexcept {}  // NOLINT(modernize-use-equals-default): `run` sets `entry_`

  /// Runs `first`, and then all that was added. Throws the first failure, or the stop.
  void run(CallRef first);

  /// From any thread, while `first` or a call of this group is running.
  void add(Spawned& call) noexcept;

  template <class F>
  void spawn(F&& function) {
    add(*new SpawnedOf<std::decay_t<F>>(std::in_place, std::forward<F>(function)));
  }

 private:
  friend Spawned;

  Origin origin() noexcept override { return ForkGroup::origin(); }
  bool run_stolen() noexcept override { return help(nullptr); }

  bool help(Spawned* stolen) noexcept;
  void finish(SpawnFrame& frame, Spawned& call) noexcept;
  bool try_push(SpawnFrame& frame, Spawned& call) noexcept;
  static Spawned* pop(SpawnFrame& frame) noexcept;
  void overflow(Spawned& call) noexcept;
  Spawned* take_overflow() noexcept;

  static constexpr std::int64_t spare_credit = std::int64_t{1} << 40;

  bool is_serial_ = this_thread.queues == nullptr;
  alignas(cache_line) std::atomic<std::int64_t> credit_{spare_credit};
  std::atomic<Spawned*> overflow_{nullptr};  // Calls that no deque could take, newest first.
  SetAside entry_;                           // Stands for those, while there are any.
};

/// Runs `first(group)` and all that it adds, from wherever the public call `name` may be made.
template <class First>
void run_spawning(const char* name, First&& first) {
  where_forks_work(name, [&] {
    SpawnGroup group;
    auto call = [&] { first(group); };
    group.run(CallRef(call));
  });
}

}  // namespace bulkhead::detail
