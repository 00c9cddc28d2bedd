#pragma once

// Workers that the model checker can run. All their steps are those of the shipped `Searcher`. A
// fault is planted in the parts that those steps call.

#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "bulkhead/detail/scheduler/demand.hpp"
#include "bulkhead/detail/scheduler/fork_latch.hpp"
#include "bulkhead/detail/scheduler/steal_deque.hpp"
#include "runtime/scheduler/idle_group.hpp"
#include "runtime/scheduler/inject_queue.hpp"
#include "runtime/scheduler/searcher.hpp"
#include "runtime/scheduler/set_aside_list.hpp"
#include "tests/model/checker.hpp"

namespace model {

namespace bh = bulkhead::detail;

/// A step that a scenario takes the effect from, to show that the search notices.
enum class Omit : unsigned char {
  nothing,
  second_look,
  last_look,
  rousing,
  passing_on,
  lenders_duty
};
inline Omit omitted = Omit::nothing;

/// Two slots at first, and one open, so that a few items make it wrap around, grow and close.
template <class T>
using TinyDeque = bh::StealDeque<T, Sync, 2, 1>;

template <class T>
struct Deque : TinyDeque<T> {
  T* steal(auto&& allowed) {
    return TinyDeque<T>::steal([&] { return allowed() || omitted == Omit::second_look; });
  }
  bool empty() const { return omitted == Omit::last_look || TinyDeque<T>::empty(); }
};

struct Work {
  Work* next = nullptr;
};

struct SetAside;

struct Fork {
  struct Latch : bh::ForkLatch<Sync> {
    void rouse() {
      require(on_stack.get() == 1, "an ancestry holds only forks that still exist");
      if (omitted != Omit::rousing) ForkLatch::rouse();
    }

    Plain on_stack{1};
  };

  struct Origin {
    Latch* latch;
  };

  explicit Fork(Fork* under) : parent(under) {}

  Origin origin() { return {&latch}; }
  bool is_under(const Latch& awaited) const {
    return &latch == &awaited || (parent != nullptr && parent->is_under(awaited));
  }

  Fork* parent;
  Latch latch;
  Plain result;
  int runs = 0;
  SetAside* steps_out_to = nullptr;  ///< If set, its first thief sets it aside.
};

class Pool;
class Worker;
struct Node;

constexpr std::size_t ancestry_depth = 3;

struct SetAside {
  Fork* fork = nullptr;
  Node* node = nullptr;
  bool strict = false;
  std::array<Fork::Latch*, ancestry_depth> ancestors{};
  bh::ListLink<SetAside> link{};
};

struct Node {
  struct Group : bh::IdleGroup<Sync> {
    bool end_search(unsigned member) {
      return IdleGroup::end_search(member) && omitted != Omit::passing_on;
    }
    bool is_asleep(unsigned member) const {
      return IdleGroup::is_asleep(member) || omitted == Omit::lenders_duty;
    }
  };

  struct Traits : bh::QueueTraits {
    static constexpr std::size_t block_size = 4;
    static constexpr unsigned patience = 1;
    using Mutex = model::Mutex;
  };

  std::span<Worker* const> workers() const { return members; }
  std::span<Group> groups() { return {&group, 1}; }
  bool has_idle() const { return group.has_idle(); }
  bool is_deserted() const { return members.empty(); }

  std::vector<Node*> nearest;
  std::vector<Worker*> members;
  Group group;
  bh::InjectQueue<Work, &Work::next, Sync, Traits> queue;
  bh::SetAsideList<SetAside, Sync, Mutex> set_aside;
};

class Worker : public bh::Searcher<Worker, Fork, Fork::Latch, Work, Sync, ancestry_depth> {
 public:
  void serve(Pool& pool, Node& node, bool is_held_up) {
    pool_ = &pool;
    node_ = &node;
    member_ = static_cast<unsigned>(node.members.size());
    is_held_up_ = is_held_up;
    node.members.push_back(this);
  }

  void offer(Work& work) { offer(runnables, work); }

  void schedule(Work& work) const {
    node_->queue.push(work);
    bh::announce_work(*node_, false);
  }

  bool lend_to(Worker& borrower, std::span<Work> batch) const {
    const auto publish = [&] {
      for (Work& work : batch) node_->queue.push(work);
    };
    return borrower.borrow_cpu(publish, [] { Sync::weak_point(); });
  }

  void join(Fork& fork, auto left) {
    offer(forks, fork);
    left();
    if (forks.pop()) {
      run_fork(fork);
    } else {
      leapfrog(fork.latch);
    }
    require(fork.result.get() == 1, "the joiner sees the fork's result");
    fork.latch.on_stack.set(0);
  }

  bool steal_and_run(Worker& victim) {
    Fork* fork = steal_from(victim, nullptr).fork;
    if (fork != nullptr) run_stolen(*fork);
    return fork != nullptr;
  }

  void keep(Work& work) { require(try_keep(kept, work), "the run queue has room"); }

  bool needs_callers_cpu() const { return is_held_up_; }

  Deque<Fork> forks;
  Deque<Work> runnables;
  bh::RunQueues<Work, Sync, 2> run_queues;
  bh::Demand<Sync> demand;

 private:
  friend Searcher;

  static constexpr bh::WorkKind kept = bh::WorkKind::resumption;

  struct NoSpin {
    static bool again() { return false; }
  };

  template <class T>
  void offer(Deque<T>& deque, T& item) {
    deque.push(&item);
    if (demand.raised()) wake_for_push();
  }

  Found steal_on(Node& node, const Fork::Latch* under) {
    if (const Found found = take_set_aside(node, under)) return found;
    for (Worker* victim : node.members) {
      if (const Found found = victim != this ? steal_from(*victim, under) : Found{}) return found;
    }
    return {};
  }

  Found look_everywhere() {
    for (Node* node : node_->nearest) {
      if (Work* work = node == node_ || !node->has_idle() ? node->queue.pop() : nullptr) {
        return {.runnable = work};
      }
      if (const Found found = steal_on(*node, nullptr)) return found;
      for (Worker* victim : node->members) {
        if (victim != this && (node == node_ || !node->has_idle())) steal_waiting(*victim);
        if (Work* work = run_queues.pop(kept)) return {.runnable = work};
      }
    }
    return {};
  }

  Fork* look_under(const Fork::Latch& awaited) {
    Fork* fork = steal_on(*node_, &awaited).fork;
    require(fork == nullptr || fork->is_under(awaited), "a joiner runs only its descendants");
    return fork;
  }

  inline bool run_fork(Fork& fork);

  Node& node() const { return *node_; }
  Node::Group& group() const { return node_->group; }
  static unsigned group_index() { return 0; }
  static bh::WorkKind last_takeable_kind() { return kept; }
  static bh::RunQueues<Work, Sync, 2>::Look look_at(const Worker& other) {
    if (omitted == Omit::last_look) return {};
    return other.run_queues.look_up_to(kept);
  }
  static bool is_about_to_steal() { return false; }
  unsigned member() const { return member_; }
  static bool is_retiring() { return false; }
  static bool has_shared(const Node& node, bool strict) { return !strict && !node.queue.empty(); }
  static unsigned most_spinners() { return 0; }
  static NoSpin begin_spin(bool /*spins*/, bool /*is_alone*/) { return {}; }
  static bool may_look_at_forks(const Worker& /*victim*/) { return true; }
  static void let_ripen(const Worker& /*victim*/) {}
  static void await_answer(bool /*is_first*/, auto&& /*is_answered*/) { Sync::weak_point(); }
  static void count_steal(const Worker& /*victim*/) {}
  static void count_sleep() {}
  static void while_idle(auto&& sleep) { sleep(); }
  static void while_joining(auto&& sleep) { sleep(); }

  Pool* pool_ = nullptr;
  Node* node_ = nullptr;
  unsigned member_ = 0;
  bool is_held_up_ = false;
};

struct Shape {
  bool is_held_up = false;    ///< Every worker is pinned to the CPU of whoever would wake it.
  bool has_far_node = false;  ///< Worker 2 is on a node of its own.
};

/// A scenario with a worker for each thread.
class Pool : public Scenario {
 public:
  /// A fork's own work.
  virtual void body(Worker& /*self*/, Fork& /*fork*/) {}

 protected:
  explicit Pool(Omit omit, Shape shape = {}) {
    omitted = omit;
    near_.nearest = {&near_};
    if (shape.has_far_node) {
      near_.nearest.push_back(&far_.emplace());
      far_->nearest = {&*far_, &near_};
    }
    for (Worker& worker : workers_) {
      worker.serve(*this, far_ && &worker == &workers_[2] ? *far_ : near_, shape.is_held_up);
    }
  }

  std::array<Worker, threads> workers_;

 private:
  Node near_;
  std::optional<Node> far_;
};

inline bool Worker::run_fork(Fork& fork) {
  if (SetAside* entry = std::exchange(fork.steps_out_to, nullptr)) {
    describe_set_aside(*entry, fork);
    pool_->body(*this, fork);
    decltype(Node::set_aside)::offer(*entry);
    return false;
  }
  require(++fork.runs == 1, "a fork runs once");
  pool_->body(*this, fork);
  fork.result.set(1);
  return true;
}

}  // namespace model
