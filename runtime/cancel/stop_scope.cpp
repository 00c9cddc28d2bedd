#include "bulkhead/detail/cancel/stop_scope.hpp"

#include <string>

#include "runtime/base/text.hpp"
#include "runtime/services/environment.hpp"

namespace bulkhead::detail {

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
  note_acquire(&tree->any_stopped);
  for (const StopScope* scope = this; scope != nullptr; scope = scope->parent_) {
    if (const Status reason = scope->stopped_.load(seq_cst); reason != Status::ok) return reason;
  }
  return Status::ok;
}

void StopScope::stop(Status reason) noexcept {
  const Locked locked(tree->lock);
  // The first reason stands, even if it has so far reached only an ancestor.
  if (stop_reason() != Status::ok) return;
  note_release(&tree->any_stopped);
  tree->any_stopped.store(true, seq_cst);
  stopped_.store(reason, seq_cst);
  if (!linked_) return;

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

Status StopScope::listen_locked(StopListener& listener) noexcept {
  // A linked scope knows of its ancestors' stops, so both walks end at the first one.
  for (const StopScope* scope = this; scope != nullptr; scope = scope->parent_) {
    if (const Status reason = scope->stopped_.load(relaxed); reason != Status::ok) return reason;
    if (scope->linked_) break;
  }
  StopListener* inner = &listener;
  for (StopScope* scope = this; scope != nullptr; scope = scope->parent_) {
    const bool was_linked = std::exchange(scope->linked_, true);
    if (!was_linked) {
      ::new (&scope->listeners_) decltype(listeners_);
      scope->token_source_ = nullptr;
      scope->on_stop = nullptr;
    }
    scope->listeners_.push_back(*inner);
    if (was_linked) break;
    inner = scope;
  }
  return Status::ok;
}

void StopScope::unlisten_locked(StopListener& listener) noexcept {
  if (stopped_.load(relaxed) == Status::ok) listeners_.remove(listener);
}

void StopScope::unlink() noexcept {
  {
    const Locked locked(tree->lock);
    linked_ = false;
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
  if (!linked_ || token_source_ == nullptr) {
    static_cast<void>(listen_locked(*fresh));
    token_source_ = fresh.release();
  }
  return token_source_->source->token();
}

void StopScope::for_each_wait(bool enters_shields,
                              const std::function<void(WaitInfo)>& visit) const {
  const Locked locked(tree->lock);
  for (std::vector<const StopScope*> pending{this}; !pending.empty();) {
    const StopScope& scope = *pending.back();
    pending.pop_back();
    if (!scope.linked_ || scope.job != job) continue;
    for (auto* one = scope.listeners_.front(); one != nullptr; one = scope.listeners_.after(*one)) {
      if (one->on_stop == nullptr) {
        pending.push_back(static_cast<const StopScope*>(one));
      } else if (one->describe != nullptr) {
        WaitInfo wait = one->describe(*one);
        if (enters_shields && wait.future == nullptr && wait.scope != nullptr)
          pending.push_back(wait.scope);
        visit(std::move(wait));
      }
    }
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
