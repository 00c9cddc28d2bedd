#include "bulkhead/detail/cancel/stop_scope.hpp"

#include <limits>
#include <string>

#include "runtime/base/text.hpp"
#include "runtime/services/environment.hpp"

namespace bulkhead::detail {
namespace {

/// A longer walk to a scope that knows its stop is worth the lock that linking takes.
constexpr std::size_t longest_unlinked_walk = 32;

void advance_epoch(StopTree& tree, std::memory_order order) noexcept {
  const std::uint32_t epoch = tree.epoch.load(relaxed);
  if (epoch != std::numeric_limits<std::uint32_t>::max()) tree.epoch.store(epoch + 1, order);
}

}  // namespace

/// Carries a scope's stop to a std::stop_source. Users' callbacks run inside `request_stop`, so
/// that call is left to a callback thread.
struct StopScope::TokenSource : StopListener, Runnable {
  explicit TokenSource(CallbackQueue& queue)
      : StopListener{&on_scope_stop, {}, nullptr},
        Runnable{&request, {}, {}, {}},
        callbacks(queue) {}

  static void on_scope_stop(StopListener& listener, Status /*reason*/) noexcept {
    auto& self = static_cast<TokenSource&>(listener);
    self.refs.add();
    self.callbacks.post(self);
  }

  static void request(Runnable& runnable) noexcept {
    auto& self = static_cast<TokenSource&>(runnable);
    self.source->request_stop();
    self.drop();
  }

  void drop() noexcept {
    if (refs.drop()) delete this;
  }

  CallbackQueue& callbacks;
  const std::unique_ptr<TokenIssuer> source = stop_tokens.load(relaxed)->issuer();
  RefCount refs;
};

Status StopScope::find_stop_reason() const noexcept {
  const std::uint32_t epoch = tree->epoch.load(seq_cst);  // Pairs with the stores in `stop`.
  const bool is_settled = epoch % 2 == 0;  // If not, only a walk to the root is sure.
  Status reason = Status::ok;
  std::size_t walked = 0;
  const StopScope* last = this;
  for (;; last = last->parent_, ++walked) {
    reason = last->stopped_.load(seq_cst);  // Pairs with the store in `stop`.
    if (reason != Status::ok || last->parent_ == nullptr) break;
    if (is_settled && (last->clear_at_.load(relaxed) == epoch || last->is_linked())) break;
  }

  if (reason != Status::ok) {
    note_acquire(&tree->epoch);
    // A stop during the walk may have given a nearer scope another reason.
    if (is_settled && tree->epoch.load(seq_cst) == epoch) {
      for (const StopScope* scope = this; scope != last; scope = scope->parent_) {
        scope->stopped_.store(reason, release);  // Pairs with the walk above.
      }
    }
  } else if (is_settled) {
    clear_at_.store(epoch, relaxed);
    for (const StopScope* scope = this; scope != last; scope = scope->parent_) {
      scope->clear_at_.store(epoch, relaxed);
    }
    // Any stop in the tree outdates those answers, but not a link. This scope itself stays
    // unlinked, since the root of a job may be asked by one thread while another closes it.
    if (walked > longest_unlinked_walk && tree->lock.try_lock()) {
      static_cast<void>(parent_->link_locked());
      tree->lock.unlock();
    }
  }
  return reason;
}

void StopScope::stop(Status reason) noexcept {
  BULKHEAD_ASSERT(reason == Status::timed_out || reason == Status::cancelled);
  static_cast<void>(stop_reason());  // Only outside the lock can it link a long chain.
  const Locked locked(tree->lock);
  // The first reason stands, even if it has so far reached only an ancestor.
  if (stop_reason() != Status::ok) return;
  note_release(&tree->epoch);
  // These three stores pair with the loads in `is_known_clear` and `find_stop_reason`.
  advance_epoch(*tree, seq_cst);
  stopped_.store(reason, seq_cst);
  if (is_linked()) stop_listeners(reason);
  advance_epoch(*tree, release);
}

void StopScope::stop_listeners(Status reason) noexcept {
  // A list in place of recursion, since scopes nest as deep as coroutines do.
  auto pending = std::exchange(listeners_, {});
  while (StopListener* listener = pending.pop_front()) {
    if (listener->on_stop != nullptr) {
      listener->on_stop(*listener, reason);
      continue;
    }
    auto& inner = static_cast<StopScope&>(*listener);
    if (inner.stopped_.load(relaxed) == Status::ok) inner.stopped_.store(reason, seq_cst);
    while (StopListener* deeper = inner.listeners_.pop_front()) pending.push_back(*deeper);
  }
}

/// Links this scope and its ancestors, or returns why it is stopped.
Status StopScope::link_locked() noexcept {
  // A linked scope knows of its ancestors' stops, so both walks end at the first one.
  for (const StopScope* scope = this; scope != nullptr; scope = scope->parent_) {
    if (const Status reason = scope->stopped_.load(relaxed); reason != Status::ok) {
      // Each level of a deep recursion may try to wait, and need not walk that far again.
      for (const StopScope* inner = this; inner != scope; inner = inner->parent_) {
        inner->stopped_.store(reason, release);  // Pairs with the walk in `find_stop_reason`.
      }
      return reason;
    }
    if (scope->is_linked()) break;
  }
  StopScope* inner = nullptr;
  for (StopScope* scope = this; scope != nullptr; scope = scope->parent_) {
    const bool was_linked = scope->is_linked();
    if (!was_linked) {
      scope->linked_.store(true, relaxed);
      ::new (&scope->listeners_) decltype(listeners_);
      scope->token_source_ = nullptr;
      scope->on_stop = nullptr;
      scope->describe = nullptr;
    }
    if (inner != nullptr) scope->listeners_.push_back(*inner);
    if (was_linked) break;
    inner = scope;
  }
  return Status::ok;
}

Status StopScope::listen_locked(StopListener& listener) noexcept {
  BULKHEAD_ASSERT(listener.on_stop != nullptr);  // Null marks an inner scope.
  const Status reason = is_linked() ? stopped_.load(relaxed) : link_locked();
  if (reason == Status::ok) listeners_.push_back(listener);
  return reason;
}

void StopScope::unlisten_locked(StopListener& listener) noexcept {
  BULKHEAD_ASSERT(is_linked());
  if (stopped_.load(relaxed) == Status::ok) listeners_.remove(listener);
}

void StopScope::unlink() noexcept {
  {
    const Locked locked(tree->lock);
    linked_.store(false, relaxed);
    if (parent_ != nullptr) parent_->unlisten_locked(*this);
  }
  if (token_source_ != nullptr) token_source_->drop();
}

std::stop_token StopScope::stop_token() {
  auto fresh = std::make_unique<TokenSource>(job->environment().slow_callbacks);
  const Locked locked(tree->lock);
  if (stop_reason() != Status::ok) {
    fresh->source->request_stop();
    return fresh->source->token();
  }
  if (!is_linked() || token_source_ == nullptr) {
    static_cast<void>(listen_locked(*fresh));
    token_source_ = fresh.release();
  }
  return token_source_->source->token();
}

void StopScope::for_each_wait(bool enters_shields,
                              const std::function<void(WaitInfo)>& visit) const {
  std::vector<const StopScope*> pending{this};
  const auto visit_all = [&](const StopListeners& list) {
    for (StopListener* one = list.front(); one != nullptr; one = list.after(*one)) {
      if (one->describe != nullptr) {
        WaitInfo wait = one->describe(*one);
        const bool is_shield = wait.future == nullptr && wait.scope != nullptr;
        if (is_shield && enters_shields) pending.push_back(wait.scope);
        visit(std::move(wait));
      } else if (one->on_stop == nullptr) {
        pending.push_back(static_cast<const StopScope*>(one));
      }
    }
  };
  const Locked locked(tree->lock);
  visit_all(job->unstoppable);
  while (!pending.empty()) {
    const StopScope& scope = *pending.back();
    pending.pop_back();
    if (scope.is_linked() && scope.job == job) visit_all(scope.listeners_);
  }
}

bool StopScope::is_late() const noexcept {
  return deadline != TimePoint::max() && deadline <= job->environment().timers().now();
}

bool StopScope::is_own_stop(const std::exception_ptr& error) const noexcept {
  const Status thrown = status_of(error);
  return (thrown == Status::timed_out || thrown == Status::cancelled) &&
         (stop_reason() != Status::ok || is_late());
}

std::exception_ptr StopScope::stop_error(Status reason) const noexcept {
  BULKHEAD_ASSERT(reason != Status::ok);
  if (std::exception_ptr refusal = job != nullptr ? job->refusal() : nullptr) return refusal;
  try {
    std::string message = reason == Status::timed_out ? "timed out" : "cancelled";
    if (job != nullptr) {
      message += job->name().empty() ? " in " : " in job " + in_quotes(job->name()) + " of ";
      message += "pool " + in_quotes(job->environment().name());
    }
    if (reason == Status::timed_out) return std::make_exception_ptr(TimedOut(message));
    return std::make_exception_ptr(Cancelled(message));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

}  // namespace bulkhead::detail
