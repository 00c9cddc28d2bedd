#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <stop_token>
#include <string>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/job_identity.hpp"
#include "bulkhead/detail/base/shards.hpp"
#include "bulkhead/detail/cancel/context_values.hpp"
#include "bulkhead/detail/cancel/scope_link.hpp"
#include "bulkhead/detail/cancel/stop_tokens.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"
#include "bulkhead/duration.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead::detail {

/// Shared by the scopes of a job and of all that it borrows.
struct StopTree {
  /// Lets one thread at a time stop a scope or walk the waits. It comes before the lock of any
  /// list.
  Lock lock;
  /// Counts the beginning and the end of each stop, so it is odd during one. It never wraps, but
  /// stays at its last value, which is odd.
  std::atomic<std::uint32_t> epoch{0};
};

/// What a scope passes down to those inside it.
struct Inheritance {
  JobIdentity* job = nullptr;
  StopTree* tree = nullptr;
  const ContextValues* context = nullptr;
  TimePoint deadline = TimePoint::max();
};

/// A region of work that is stopped as one. Scopes nest, and each outlives those inside it.
///
/// Making one touches no shared state. A scope joins its parent's listeners, or is "linked", only
/// when something inside it waits, or asks for its stop from far below. Each list has its own lock,
/// and a scope whose listeners keep colliding gets a list for each thread.
///
/// Invariant, whenever the tree's epoch is even: a scope with listeners is linked, as are its
/// ancestors; a linked scope is marked stopped if any ancestor is; and a scope whose `clear_at_` is
/// that epoch is not stopped, nor is any ancestor.
///
/// No stop is missed: a stopper marks the scope and then reads its link and locks its lists; a
/// listener links the scope, locks a list and then reads the mark. The marks and links are
/// sequentially consistent. Lists are locked from the outer scope inwards.
class StopScope : public Inheritance, private StopListener {
 public:
  StopScope() noexcept {}  // NOLINT(modernize-use-equals-default): leaves the link uninitialised
  explicit StopScope(StopScope* parent) noexcept { nest_in(parent); }
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope() { close(); }

  /// Only for a scope that has not been used yet.
  void nest_in(StopScope* parent) noexcept {
    BULKHEAD_ASSERT(!is_linked());
    parent_ = parent;
    if (parent != nullptr) static_cast<Inheritance&>(*this) = *parent;
  }

  /// `nest_in` for a scope that is about to ask for its stop, and so starts with the parent's
  /// answer.
  [[gnu::always_inline]] void fork_from(StopScope& parent) noexcept {
    BULKHEAD_ASSERT(!is_linked());
    parent_ = &parent;
    static_cast<Inheritance&>(*this) = parent;
    clear_at_.store(parent.clear_at_.load(relaxed), relaxed);
  }

  /// Null for a shield, and for the root of a job that borrows nothing.
  StopScope* parent() const noexcept { return parent_; }

  /// Takes the parent's job and context, but neither its stop nor its deadline.
  void shield() noexcept {
    BULKHEAD_ASSERT(!is_linked() && stopped_.load(relaxed) == Status::ok);
    parent_ = nullptr;
    deadline = TimePoint::max();
  }

  /// Leaves the parent. Nothing may be waiting inside.
  void close() noexcept {
    if (!link_.is_none()) [[unlikely]] {
      unlink();
    }
  }

  /// `timed_out` or `cancelled` if this scope or an ancestor is stopped, else `ok`. Its amortised
  /// cost does not depend on the depth.
  Status stop_reason() const noexcept {
    if (tree == nullptr || is_known_clear()) [[likely]] {
      return Status::ok;
    }
    return find_stop_reason();
  }

  /// The same question, for a scope that is known to be in a job.
  [[gnu::always_inline]] bool is_stopped() const noexcept {
    BULKHEAD_ASSERT(tree != nullptr);
    return !is_known_clear() && find_stop_reason() != Status::ok;
  }

  void throw_if_stopped() const {
    if (const Status reason = stop_reason(); reason != Status::ok) [[unlikely]] {
      std::rethrow_exception(stop_error(reason));
    }
  }

  /// Whether its deadline has passed. The clock may be ahead of the timer that stops the scope.
  bool is_late() const noexcept;
  /// Whether `error` is what work throws because this scope was stopped, or is late.
  bool is_own_stop(const std::exception_ptr& error) const noexcept;

  /// The exception for work in this scope that was stopped for `reason`.
  std::exception_ptr stop_error(Status reason) const noexcept;

  /// Does nothing if the scope is stopped already. `reason` is `timed_out` or `cancelled`.
  void stop(Status reason) noexcept;

  /// Registers `listener` and returns `ok`, or returns why the scope is already stopped. After
  /// `ok`, `ListenerList::remove` must follow.
  Status listen(StopListener& listener) noexcept;
  /// The same, but after `ok` the caller holds the lock of `listener.list`.
  Status listen_and_lock(StopListener& listener) noexcept;

  std::stop_token stop_token();

  /// For the root of a job. Visits its waits under their lists' locks, leaving out those of the
  /// jobs that it borrows.
  void for_each_wait(const std::function<void(WaitInfo)>& visit) const;

 private:
  friend struct DebugLayout;
  struct TokenSource;
  class Walk;

  /// What only a linked scope has.
  struct Listeners {
    ListenerList first;
    std::atomic<Shards<ListenerList>*> by_thread{nullptr};  ///< Owned. Set under the first's lock.
    TokenSource* token_source = nullptr;                    ///< Under the tree's lock.
  };

  [[gnu::always_inline]] bool is_known_clear() const noexcept {
    // Pairs with the stores in `stop`. Sequentially consistent, so that a job that begins and a
    // thread that stops it cannot both miss the other.
    return tree->epoch.load(seq_cst) == clear_at_.load(relaxed);
  }
  bool is_linked() const noexcept { return link_.is_made(); }

  Status find_stop_reason() const noexcept;
  void stop_listeners(Status reason) noexcept;
  ListenerList& lock_list() noexcept;
  Status add_and_lock(StopListener& listener) noexcept;
  bool try_begin_link() noexcept;
  Status link() noexcept;
  void unlink() noexcept;

  StopScope* parent_ = nullptr;
  // `stop_reason` keeps its answers in these two.
  mutable std::atomic<std::uint32_t> clear_at_{0};
  mutable std::atomic<Status> stopped_{Status::ok};
  ScopeLink<> link_;
  // These two fill the word, or a new scope is cleared by stores that overlap, and its loads stall.
  bool has_told_ = false;        // Its listeners, of a stop. Under the tree's lock.
  std::uint8_t collisions_ = 0;  // On the lock of its first list, and under that.
  union {
    Listeners listeners_;  // Set up as it is linked.
  };
};

/// Makes a scope current until the end of the block, on whichever thread that comes.
class [[nodiscard]] InScope {
 public:
  explicit InScope(StopScope* scope) noexcept : outer_(std::exchange(this_thread.scope, scope)) {}
  InScope(const InScope&) = delete;
  InScope& operator=(const InScope&) = delete;
  ~InScope() { this_thread.scope = outer_; }

 private:
  StopScope* outer_;
};

/// Null outside any job.
inline JobIdentity* job_in(const StopScope* scope) noexcept {
  return scope != nullptr ? scope->job : nullptr;
}

inline const ContextValues* current_context() noexcept {
  return this_thread.scope != nullptr ? this_thread.scope->context : nullptr;
}

/// Sends a failure that nobody will catch to `on_error`, unless it is the current scope's stop.
void report_unobserved(const std::exception_ptr& error) noexcept;

}  // namespace bulkhead::detail
