#pragma once

#include <memory>
#include <string>

#include "bulkhead/detail/base/completion_slot.hpp"
#include "bulkhead/detail/cancel/wait.hpp"

namespace bulkhead::detail {

/// A flag that is raised once, and has one waiter at a time: a completion without an outcome.
class Signal {
  using Slot = CompletionSlot<Callback>;

 public:
  class [[nodiscard]] Await final : public Wait {
   public:
    Await(Slot& slot, const char* awaited) noexcept : slot_(slot), awaited_(awaited) {}

    void await_resume() { end_or_throw(); }

   private:
    bool enlist() override {
      const Slot::Attach result = slot_.attach(*this);
      BULKHEAD_ASSERT(result != Slot::Attach::taken);
      return result == Slot::Attach::attached;
    }
    bool withdraw() noexcept override { return slot_.detach(*this); }
    std::string source() const override { return awaited_; }

    Slot& slot_;
    const char* awaited_;
  };

  /// A stopped waiter gets its stop even if the flag is up, and may wait again. `awaited` says what
  /// the flag stands for, in a dump.
  Await wait(const char* awaited) noexcept { return {slot_, awaited}; }

  /// From any thread. The waiter may destroy the signal before this returns.
  void raise() noexcept {
    if (Callback* waiter = slot_.publish()) waiter->dispatch();
  }

  /// Makes it a new signal. For a waiter that has seen it raised.
  void reset() noexcept {
    BULKHEAD_ASSERT(slot_.is_done());
    std::construct_at(&slot_);
  }

 private:
  Slot slot_;
};

}  // namespace bulkhead::detail
