#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "bulkhead/detail/base/permit_counter.hpp"
#include "bulkhead/detail/jobs/job.hpp"
#include "bulkhead/detail/sync/wait_queue.hpp"

namespace bulkhead {

/// A weighted semaphore for coroutines. Waiters are served in order, and a stop ends their wait.
/// Any thread may call its members, at once. It must outlive its waiters and permits.
class Semaphore {
 public:
  /// Gives its units back when it ends.
  class [[nodiscard]] Permit {
   public:
    Permit() = default;
    Permit(Permit&& other) noexcept
        : semaphore_(std::exchange(other.semaphore_, nullptr)), units_(other.units_) {}
    Permit& operator=(Permit other) noexcept {
      std::swap(semaphore_, other.semaphore_);
      std::swap(units_, other.units_);
      return *this;
    }
    [[gnu::always_inline]] ~Permit() { release(); }

    /// Whether it holds anything.
    explicit operator bool() const noexcept { return semaphore_ != nullptr; }

    /// Gives the units back now. Does nothing if it holds none.
    [[gnu::always_inline]] void release() noexcept {
      if (semaphore_ != nullptr) std::exchange(semaphore_, nullptr)->give_back(units_);
    }

   private:
    friend class Semaphore;
    Permit(Semaphore& semaphore, std::int64_t units) noexcept
        : semaphore_(&semaphore), units_(units) {
      if (semaphore.is_all(units)) semaphore.note_holder();
    }

    Semaphore* semaphore_ = nullptr;
    std::int64_t units_ = 0;
  };

  /// What `acquire` gives. Nothing is taken until it is awaited.
  class [[nodiscard]] Acquire final : public detail::QueuedWait {
   public:
    Acquire(Semaphore& semaphore, std::int64_t units) noexcept
        : semaphore_(semaphore), units_(units) {}

    [[gnu::always_inline]] bool try_now() noexcept { return semaphore_.try_take(units_); }

    [[gnu::always_inline]] Permit await_resume() {
      end_or_throw();
      return {semaphore_, units_};
    }

    std::exception_ptr take_error() noexcept { return end_with_error(); }

   private:
    friend class Semaphore;
    bool enlist() override;
    bool withdraw() noexcept override;
    std::string source() const override;
    void add_details(detail::WaitInfo& info) const noexcept override;

    Semaphore& semaphore_;
    std::int64_t units_;
  };

  /// All of the units are free at first.
  explicit Semaphore(std::size_t units) noexcept : free_(counted(units)), total_(units) {}
  /// With a name, for dumps and `bulkhead advise`. Copies it, or throws `std::bad_alloc`.
  Semaphore(std::size_t units, std::string_view name) : Semaphore(units, Kind::semaphore, name) {}
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;

  /// `auto permit = co_await semaphore.acquire(n);` in a `Task`. A wait that is stopped throws the
  /// stop, and holds nothing. More than it has in all is a `UsageError`.
  Acquire acquire(std::size_t units = 1) {
    if (units > total_) [[unlikely]] {
      throw_too_many(units);
    }
    return {*this, counted(units)};
  }

  /// An empty permit if the units are not free, or others are waiting.
  Permit try_acquire(std::size_t units = 1) noexcept {
    const std::int64_t wanted = counted(units);
    const bool has_them = units <= total_ && (try_take(wanted) || try_take_exactly(wanted));
    return has_them ? Permit(*this, wanted) : Permit();
  }

  /// The units that are free. While others come and go, it may be off by those.
  std::size_t available() const noexcept;

 private:
  friend class Mutex;
  friend class SharedMutex;
  using Counter = detail::PermitCounter<>;
  enum class Kind : unsigned char { semaphore, mutex, shared_mutex };

  Semaphore(std::size_t units, Kind kind) noexcept : Semaphore(units) { kind_ = kind; }
  Semaphore(std::size_t units, Kind kind, std::string_view name);

  [[gnu::always_inline]] void note_holder() noexcept {
    const detail::Job* job = detail::current_job();
    const std::uintptr_t mark = job != nullptr ? job->holder_mark() : 0;
    // The unlock would wait for a store.
    if (holder_.load(detail::relaxed) != mark) holder_.store(mark, detail::relaxed);
  }

  /// Units beyond what the counter can hold are never handed out, so the bound still holds.
  static constexpr std::int64_t counted(std::size_t units) noexcept {
    return std::cmp_less(units, Counter::most) ? static_cast<std::int64_t>(units) : Counter::most;
  }

  // Whoever takes all the units, as a mutex does, knows the count without reading it.
  bool is_all(std::int64_t units) const noexcept {
    return static_cast<std::size_t>(units) == total_;
  }

  [[gnu::always_inline]] bool try_take(std::int64_t units) noexcept {
    return is_all(units) ? free_.try_take_last(units) : free_.try_take(units);
  }

  [[gnu::always_inline]] void give_back(std::int64_t units) noexcept {
    if (!(is_all(units) ? free_.try_give_back_first(units) : free_.try_give_back(units)))
        [[unlikely]] {
      give_back_exactly(units);
    }
  }

  [[noreturn]] void throw_too_many(std::size_t units) const;
  bool try_take_exactly(std::int64_t units) noexcept;
  void give_back_exactly(std::int64_t units) noexcept;
  bool take(Counter::Exact& exact, std::int64_t units) const noexcept;
  void serve(Counter::Exact& exact, detail::Served& served) noexcept;

  Counter free_;  // Held while anybody waits, so that nobody overtakes. Its lock guards `waiters_`.
  std::size_t total_;
  detail::WaitQueue waiters_;

  // For dumps, which ask only while somebody waits. The units order the stores to `holder_`, and
  // the lock those to `grants_`.
  std::atomic<std::uintptr_t> holder_{0};  // Of all the units, once it has gone on with them.
  std::atomic<std::uint32_t> grants_{0};
  Kind kind_ = Kind::semaphore;
  std::unique_ptr<const std::string> name_;
};

}  // namespace bulkhead
