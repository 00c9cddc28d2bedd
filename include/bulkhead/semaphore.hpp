#pragma once

#include <cstddef>
#include <utility>

#include "bulkhead/detail/cancel/wait.hpp"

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
    ~Permit() { release(); }

    /// Whether it holds anything.
    explicit operator bool() const noexcept { return semaphore_ != nullptr; }

    /// Gives the units back now. Does nothing if it holds none.
    void release() noexcept {
      if (semaphore_ != nullptr) std::exchange(semaphore_, nullptr)->give_back(units_);
    }

   private:
    friend class Semaphore;
    Permit(Semaphore& semaphore, std::size_t units) noexcept
        : semaphore_(&semaphore), units_(units) {}

    Semaphore* semaphore_ = nullptr;
    std::size_t units_ = 0;
  };

  /// What `acquire` gives. Nothing is taken until it is awaited.
  class [[nodiscard]] Acquire final : public detail::Wait {
   public:
    Acquire(Semaphore& semaphore, std::size_t units) noexcept
        : semaphore_(semaphore), units_(units) {}

    static bool is_operation() noexcept { return true; }

    Permit await_resume() {
      end_or_throw();
      return {semaphore_, units_};
    }

   private:
    friend class Semaphore;
    bool enlist() override;
    bool withdraw() noexcept override;
    std::string source() const override { return "a semaphore or mutex"; }

    Semaphore& semaphore_;
    std::size_t units_;
    bool waiting_ = false;
    detail::ListLink<Acquire> queue_link_{};
  };

  /// All of the units are free at first.
  explicit Semaphore(std::size_t units) noexcept : total_(units), available_(units) {}
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;

  /// `auto permit = co_await semaphore.acquire(n);` in a `Task`. A wait that is stopped throws the
  /// stop, and holds nothing. More than it has in all is a `UsageError`.
  Acquire acquire(std::size_t units = 1);

  /// An empty permit if the units are not free, or others are waiting.
  Permit try_acquire(std::size_t units = 1) noexcept;

  /// The units that are free at this moment.
  std::size_t available() const noexcept;

 private:
  void give_back(std::size_t units) noexcept;
  bool take_locked(std::size_t units) noexcept;
  void serve_and_unlock() noexcept;

  mutable detail::Lock lock_;
  std::size_t total_;
  std::size_t available_;
  detail::List<Acquire, &Acquire::queue_link_> waiters_;
};

}  // namespace bulkhead
