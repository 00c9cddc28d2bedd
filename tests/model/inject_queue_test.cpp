// The inject queue, with blocks of two slots, so that a few items make it add and free blocks.

#include "runtime/scheduler/inject_queue.hpp"

#include <array>
#include <new>

#include "runtime/scheduler/idle_group.hpp"
#include "tests/model/expect.hpp"

namespace model {
namespace {

struct QueuedItem {
  Plain data;
  unsigned producer = 0;
  int number = 0;  ///< From 1, for each producer.
  int takers = 0;
  QueuedItem* next = nullptr;
};

struct TinyBlocks {
  static constexpr std::size_t block_size = 2;
  static constexpr unsigned patience = 1;
  using Mutex = model::Mutex;

  struct BlockBase {
    static void* operator new(std::size_t size) {
      if (memory_is_short && choose(3) == 0) throw std::bad_alloc();
      return ::operator new(size);
    }
    static void operator delete(void* block) noexcept { ::operator delete(block); }
  };
  static inline bool memory_is_short = false;
};

enum class Hardship : unsigned char { none, sweep, short_memory };

class Queueing : public Scenario {
 protected:
  explicit Queueing(Hardship hardship) {
    TinyBlocks::memory_is_short = hardship == Hardship::short_memory;
  }
  ~Queueing() override { TinyBlocks::memory_is_short = false; }

  QueuedItem* make(unsigned producer) {
    QueuedItem& item = items_[producer][made_[producer]];
    item.producer = producer;
    item.number = ++made_[producer];
    item.data.set(1);
    return &item;
  }

  void take(unsigned consumer, QueuedItem& item) {
    require(++item.takers == 1, "no item is taken twice");
    require(item.data.get() == 1, "the taker sees the item's data");
    int& last = last_taken_[consumer][item.producer];
    require(std::exchange(last, item.number) < item.number, "a producer's items come in order");
  }

  bool pop(unsigned consumer) {
    QueuedItem* item = queue_.pop();
    if (item != nullptr) take(consumer, *item);
    return item != nullptr;
  }

  void finish() override {
    while (!queue_.empty()) pop(0);
    for (unsigned producer = 0; producer < threads; ++producer) {
      for (int i = 0; i < made_[producer]; ++i) {
        require(items_[producer][i].takers == 1, "no item is lost");
      }
    }
  }

  bulkhead::detail::InjectQueue<QueuedItem, &QueuedItem::next, Sync, TinyBlocks> queue_;

 private:
  std::array<std::array<QueuedItem, 4>, threads> items_;
  std::array<int, threads> made_{};
  std::array<std::array<int, threads>, threads> last_taken_{};
};

/// Two threads push and pop. The third pops, and may sweep between its pops.
class Exchanging final : public Queueing {
 public:
  explicit Exchanging(Hardship hardship = Hardship::none)
      : Queueing(hardship), sweeps_(hardship == Hardship::sweep) {}

 private:
  void run(unsigned thread) override {
    if (thread != 0) {
      queue_.push(*make(thread));
      queue_.push(std::array{make(thread), make(thread)});
    }
    for (int attempt = 0; attempt < 3; ++attempt) {
      Sync::weak_point();
      pop(thread);
      if (thread == 0 && sweeps_) sweep();
    }
    if (thread != 0) queue_.push(*make(thread));
  }

  void sweep() {
    bulkhead::detail::Fifo<QueuedItem, &QueuedItem::next> removed;
    queue_.sweep(
        [](const QueuedItem& item) {
          require(item.data.get() == 1 && item.takers == 0, "a sweep sees only items that wait");
          return item.number == 2;
        },
        removed);
    while (QueuedItem* item = removed.pop_front()) ++item->takers;
  }

  bool sweeps_;
};

TEST_CASE("inject queue: each item is taken once and in order, as blocks come and go") {
  expect<Exchanging>(Finding::none, {.executions = 10'000});
}

TEST_CASE("inject queue: neither a sweep nor a lack of memory loses or reorders an item") {
  expect<Exchanging>(Finding::none, {.executions = 5000}, Hardship::sweep);
  expect<Exchanging>(Finding::none, {.executions = 5000}, Hardship::short_memory);
}

TEST_CASE("inject queue: a weakened ordering is caught") {
  expect_caught<Exchanging>({"::enter_block(", Operation::update});
  expect_caught<Exchanging>({"::successor(", Operation::update});
}

/// A consumer sleeps whenever the queue looks empty, and must get the items of two producers.
class SleepingConsumer final : public Queueing {
 public:
  explicit SleepingConsumer(Hardship hardship = Hardship::none) : Queueing(hardship) {}

 private:
  void run(unsigned thread) override {
    if (thread == 0) return consume();
    for (int i = 0; i < 2; ++i) {
      queue_.push(*make(thread));
      group_.ensure_searcher([](std::uint32_t /*sleepers*/) { return 0U; },
                             [](unsigned /*searcher*/) { return false; });
    }
  }

  void consume() {
    group_.begin_search(0);
    for (int taken = 0; taken < 4;) {
      if (pop(0)) {
        ++taken;
      } else {
        group_.sleep_unless(0, [&] { return !queue_.empty(); });
      }
    }
  }

  bulkhead::detail::IdleGroup<Sync> group_;
};

TEST_CASE("inject queue: a push is its producer's fence") {
  expect<SleepingConsumer>(Finding::none, {.executions = 5000});
  expect<SleepingConsumer>(Finding::none, {.executions = 5000}, Hardship::short_memory);
  expect<SleepingConsumer>(Finding::deadlock, {.weaken = {"::is_claimed(", Operation::load}});
}

}  // namespace
}  // namespace model
