#pragma once

#include <atomic>

#include "bulkhead/detail/cancel/wait.hpp"

namespace bulkhead::detail {

/// A flag that one coroutine waits for, and lowers by doing so.
///
/// Invariant: the state is null, raised, or the waiter. Whoever takes the waiter out dispatches it.
class Signal {
 public:
  class [[nodiscard]] Await final : public Wait {
   public:
    Await(Signal& signal, const char* awaited) noexcept
        : state_(signal.state_), awaited_(awaited) {}

    void await_resume() {
      end_or_throw();
      note_acquire(&state_);
      state_.store(nullptr, relaxed);
    }

   private:
    bool enlist() override { return replace(nullptr, this); }
    bool withdraw() noexcept override { return replace(this, nullptr); }
    std::string source() const override { return awaited_; }

    bool replace(void* from, void* to) noexcept {
      return state_.compare_exchange_strong(from, to, acq_rel, acquire);  // Pairs with `raise`.
    }

    std::atomic<void*>& state_;
    const char* awaited_;
  };

  /// `awaited` says what the flag stands for, in a dump.
  Await wait(const char* awaited) noexcept { return {*this, awaited}; }

  /// Not again until the waiter has gone on.
  void raise() noexcept {
    note_release(&state_);
    if (void* waiter = state_.exchange(this, acq_rel)) static_cast<Await*>(waiter)->dispatch();
  }

 private:
  std::atomic<void*> state_{nullptr};
};

}  // namespace bulkhead::detail
