#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <type_traits>

/// Runs the shipped lock-free protocols under Relacy, which simulates threads and the stale reads
/// that the C++ memory model allows. Relacy redefines half the language, so only checker.cpp sees
/// it.
///
/// What it cannot show: a load that takes effect after a later operation of its own thread.
namespace model {

using Site = std::source_location;

/// A few threads and their shared state, made anew for each execution.
class Scenario {
 public:
  static constexpr unsigned threads = 3;

  virtual ~Scenario() = default;
  virtual void run(unsigned thread) = 0;
  /// Once all threads have returned.
  virtual void finish() {}
};

enum class Operation : unsigned char { load, store, update, fence };

/// Makes one kind of operation relaxed, or drops the fences, in the function whose name has `in`.
struct Weakening {
  std::string_view in;
  Operation operation = Operation::load;
};

enum class Search : unsigned char { random, exhaustive };

struct Setup {
  Search search = Search::random;
  Weakening weaken{};
  bool has_heavy_fence = true;
  unsigned executions = 20'000;  ///< Of a random search.
};

enum class Finding : unsigned char {
  none,
  broken_rule,
  data_race,
  deadlock,
  use_after_free,
  other
};

struct Verdict {
  Finding finding;
  std::string history;  ///< The execution that went wrong, step by step.
};

Verdict explore(const std::function<std::unique_ptr<Scenario>()>& make, const Setup& setup);

// The rest is for use inside a scenario.

void require(bool holds, const char* rule, Site site = Site::current());
/// Below `count`. The search tries each.
unsigned choose(unsigned count);

/// The calling thread's, as given to `Scenario::run`.
unsigned thread_index();

/// An atomic of 64 bits.
class Cell {
 public:
  explicit Cell(std::uint64_t value);
  Cell(const Cell&) = delete;
  Cell& operator=(const Cell&) = delete;
  ~Cell();

  std::uint64_t load(std::memory_order order, Site site) const;
  void store(std::uint64_t value, std::memory_order order, Site site);
  std::uint64_t exchange(std::uint64_t value, std::memory_order order, Site site);
  std::uint64_t add(std::uint64_t value, std::memory_order order, Site site);
  bool replace(std::uint64_t& expected, std::uint64_t value, bool weak, std::memory_order success,
               std::memory_order failure, Site site);
  /// As the kernel would see it.
  std::uint64_t latest() const;

  struct State;

 private:
  State* state_;
};

/// Users' data: any access that the protocol does not order is a race.
class Plain {
 public:
  explicit Plain(int value = 0);
  ~Plain();

  int get(Site site = Site::current()) const;
  void set(int value, Site site = Site::current());

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Takes the place of `NativeSync`.
struct Sync {
  template <class T>
  class Atomic {
    using Order = std::memory_order;

   public:
    using value_type = T;

    Atomic() : cell_(0) {}
    Atomic(T value) : cell_(bits(value)) {}

    T load(Order order, Site site = Site::current()) const {
      return typed(cell_.load(order, site));
    }
    void store(T value, Order order, Site site = Site::current()) {
      cell_.store(bits(value), order, site);
    }
    T exchange(T value, Order order, Site site = Site::current()) {
      return typed(cell_.exchange(bits(value), order, site));
    }
    T fetch_add(T value, Order order, Site site = Site::current()) {
      return typed(cell_.add(bits(value), order, site));
    }
    T fetch_sub(T value, Order order, Site site = Site::current()) {
      return typed(cell_.add(-bits(value), order, site));
    }
    bool compare_exchange_strong(T& expected, T value, Order success, Order failure,
                                 Site site = Site::current()) {
      return replace(expected, value, false, success, failure, site);
    }
    bool compare_exchange_weak(T& expected, T value, Order success, Order failure,
                               Site site = Site::current()) {
      return replace(expected, value, true, success, failure, site);
    }

    const Cell& cell() const { return cell_; }

   private:
    static std::uint64_t bits(T value) {
      if constexpr (std::is_pointer_v<T>) {
        return reinterpret_cast<std::uintptr_t>(value);
      } else {
        return static_cast<std::uint64_t>(value);
      }
    }
    static T typed(std::uint64_t value) {
      if constexpr (std::is_pointer_v<T>) {
        return reinterpret_cast<T>(value);
      } else {
        return static_cast<T>(value);
      }
    }
    bool replace(T& expected, T value, bool weak, Order success, Order failure, Site site) {
      std::uint64_t seen = bits(expected);
      const bool replaced = cell_.replace(seen, bits(value), weak, success, failure, site);
      expected = typed(seen);
      return replaced;
    }

    Cell cell_;
  };
  using Word = Atomic<std::uint32_t>;

  static void fence(Site site = Site::current());
  static void light_fence() {}
  static void heavy_fence(Site site = Site::current());
  static bool has_heavy_fence();

  /// A futex that orders nothing, and sometimes returns for no reason.
  static void wait(Word& word, std::uint32_t value);
  static void wake(Word& word);
  /// Lets the other threads run, so that a loop that waits for one of them ends.
  static void back_off(unsigned tries);

  /// A random search switches threads too evenly to find long delays by itself, so it stalls here.
  static void weak_point();
};

/// Takes the place of `Lock`.
class Mutex {
 public:
  void lock() {
    while (is_held_.exchange(1, std::memory_order_acquire) != 0) Sync::wait(is_held_, 1);
  }
  bool try_lock() { return is_held_.exchange(1, std::memory_order_acquire) == 0; }
  void unlock() {
    is_held_.exchange(0, std::memory_order_release);
    Sync::wake(is_held_);
  }

 private:
  Sync::Word is_held_{0};
};

/// Lets one thread of a scenario wait for another.
class Event {
 public:
  void set() {
    is_set_.store(1, std::memory_order_release);
    Sync::wake(is_set_);
  }
  void wait() {
    while (is_set_.load(std::memory_order_acquire) == 0) Sync::wait(is_set_, 0);
  }

 private:
  Sync::Word is_set_{0};
};

}  // namespace model
