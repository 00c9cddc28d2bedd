#include "bulkhead/detail/cancel/stop_scope.hpp"

#include <limits>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/base/text.hpp"
#include "runtime/services/environment.hpp"

namespace bulkhead::detail {
namespace {

/// A longer walk to a scope that knows its stop is worth the lock that linking takes.
constexpr std::size_t longest_unlinked_walk = 32;

/// A list for each thread takes kilobytes, which a few chance meetings are not worth.
constexpr std::uint8_t collisions_before_sharding = 8;

void advance_epoch(StopTree& tree, std::memory_order order) noexcept {
  const std::uint32_t epoch = tree.epoch.load(relaxed);
  if (epoch != std::numeric_limits<std::uint32_t>::max()) tree.epoch.store(epoch + 1, order);
}

WaitInfo info_of(const StopListener& wait) {
  WaitInfo info = wait.describe(wait);
  info.waiter = static_cast<const ListedWait&>(wait).waiter;
  return info;
}

}  // namespace

/// Carries a scope's stop to a std::stop_source. Users' callbacks run inside `request_stop`, so
/// that call is left to a callback thread.
struct StopScope::TokenSource : StopListener, Runnable {
  explicit TokenSource(CallbackQueue& queue)
      : StopListener{&on_scope_stop, nullptr, {}, nullptr},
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

/// Goes through the listeners of a linked scope, and of those inner scopes that it is told to
/// enter. It holds the lock of each list on the way down, which keeps the inner scope from ending.
/// It needs no stack, since scopes nest as deep as coroutines do.
class StopScope::Walk {
 public:
  explicit Walk(const StopScope& top) noexcept : top_(const_cast<StopScope&>(top)) { enter(top_); }
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;
  ~Walk() {
    while (list_ != nullptr) leave_scope();
  }

  /// Null at the end.
  StopListener* next() noexcept {
    while (list_ != nullptr) {
      last_ = last_ != nullptr ? list_->listeners.after(*last_) : list_->listeners.front();
      if (last_ != nullptr) return last_;
      if (ListenerList* following = list_after(*list_)) {
        std::exchange(list_, following)->lock.unlock();
        list_->lock.lock();
      } else {
        leave_scope();
      }
    }
    return nullptr;
  }

  /// For the scope that `next` has just given.
  void enter(StopScope& inner) noexcept {
    scope_ = &inner;
    list_ = &inner.listeners_.first;
    list_->lock.lock();
    last_ = nullptr;
  }

 private:
  ListenerList* list_after(ListenerList& list) const noexcept {
    Shards<ListenerList>* by_thread = scope_->listeners_.by_thread.load(relaxed);
    if (by_thread == nullptr) return nullptr;
    const auto all = by_thread->in_use();
    if (&list == &scope_->listeners_.first) return all.data();
    auto* following = static_cast<Shards<ListenerList>::Shard*>(&list) + 1;
    return following != all.data() + all.size() ? following : nullptr;
  }

  void leave_scope() noexcept {
    list_->lock.unlock();
    last_ = scope_;
    list_ = scope_ != &top_ ? scope_->list : nullptr;
    scope_ = scope_->parent_;
  }

  StopScope& top_;
  StopScope* scope_ = nullptr;
  ListenerList* list_ = nullptr;
  StopListener* last_ = nullptr;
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
      static_cast<void>(parent_->link());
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
  if (link_.is_surely_made()) stop_listeners(reason);
  advance_epoch(*tree, release);
}

void StopScope::stop_listeners(Status reason) noexcept {
  has_told_ = true;
  for (Walk walk(*this); StopListener* listener = walk.next();) {
    if (listener->on_stop != nullptr) {
      listener->on_stop(*listener, reason);
      continue;
    }
    auto& inner = static_cast<StopScope&>(*listener);
    if (std::exchange(inner.has_told_, true)) continue;
    inner.stopped_.store(reason, seq_cst);
    walk.enter(inner);
  }
}

/// False if the scope is linked. Otherwise it is the caller's, until that ends the link.
bool StopScope::try_begin_link() noexcept {
  if (!link_.try_begin()) return false;
  ::new (&listeners_) Listeners;
  on_stop = nullptr;  // That marks an inner scope.
  describe = nullptr;
  return true;
}

/// Links this scope and its ancestors, or returns why it is stopped. It takes them from the inside
/// out, so two threads never wait for each other.
Status StopScope::link() noexcept {
  Status reason = Status::ok;
  StopScope* taken = nullptr;
  StopScope* above = this;
  for (; above != nullptr && reason == Status::ok && above->try_begin_link();
       above = above->parent_) {
    if (taken != nullptr) above->listeners_.first.add_locked(*taken);
    taken = above;
    reason = taken->stopped_.load(seq_cst);
  }
  if (taken == nullptr) return Status::ok;
  const bool joins = reason == Status::ok && above != nullptr;
  if (joins) reason = above->add_and_lock(*taken);
  for (StopScope* scope = this; scope != above; scope = scope->parent_) {
    // Each level of a deep recursion may try to wait, and need not walk that far again. This pairs
    // with the walk in `find_stop_reason`.
    if (reason != Status::ok) scope->stopped_.store(reason, release);
    scope->link_.end(reason == Status::ok);
  }
  if (joins && reason == Status::ok) taken->list->lock.unlock();
  return reason;
}

/// The list that the calling thread adds to.
ListenerList& StopScope::lock_list() noexcept {
  // Pairs with the store below.
  if (Shards<ListenerList>* by_thread = listeners_.by_thread.load(acquire)) {
    note_acquire(&listeners_.by_thread);
    by_thread->own().lock.lock();
    return by_thread->own();
  }
  ListenerList& first = listeners_.first;
  if (first.lock.try_lock()) return first;
  first.lock.lock();
  if (++collisions_ == collisions_before_sharding &&
      listeners_.by_thread.load(relaxed) == nullptr) {
    auto* made = new (std::nothrow) Shards<ListenerList>;
    note_release(&listeners_.by_thread);
    listeners_.by_thread.store(made, release);
  }
  return first;
}

/// For a linked scope. It holds no lock unless it returns `ok`.
Status StopScope::add_and_lock(StopListener& listener) noexcept {
  ListenerList& chosen = lock_list();
  const Status reason = stopped_.load(seq_cst);
  reason == Status::ok ? chosen.add_locked(listener) : chosen.lock.unlock();
  return reason;
}

Status StopScope::listen_and_lock(StopListener& listener) noexcept {
  BULKHEAD_ASSERT(listener.on_stop != nullptr);
  const Status reason = is_linked() ? Status::ok : link();
  return reason == Status::ok ? add_and_lock(listener) : reason;
}

Status StopScope::listen(StopListener& listener) noexcept {
  const Status reason = listen_and_lock(listener);
  if (reason == Status::ok) listener.list->lock.unlock();
  return reason;
}

void StopScope::unlink() noexcept {
  BULKHEAD_ASSERT(is_linked());
  // The root of a job may be stopped or walked by threads that know nothing of its end.
  std::unique_lock locked(tree->lock, std::defer_lock);
  if (parent_ == nullptr || parent_->job != job) locked.lock();
  if (parent_ != nullptr) ListenerList::remove(*this);
  link_.undo();
  if (locked) locked.unlock();
  delete listeners_.by_thread.load(relaxed);
  if (listeners_.token_source != nullptr) listeners_.token_source->drop();
}

std::stop_token StopScope::stop_token() {
  auto fresh = std::make_unique<TokenSource>(job->environment().slow_callbacks);
  const Locked locked(tree->lock);
  if (stop_reason() != Status::ok) {
    fresh->source->request_stop();
    return fresh->source->token();
  }
  if (!link_.is_surely_made() || listeners_.token_source == nullptr) {
    static_cast<void>(listen(*fresh));
    listeners_.token_source = fresh.release();
  }
  return listeners_.token_source->source->token();
}

void StopScope::for_each_wait(const std::function<void(WaitInfo)>& visit) const {
  std::vector<const StopScope*> tops{this};
  const Locked locked(tree->lock);
  const Locked listed(job->unstoppable.lock);  // Also keeps the shields from ending.
  const auto& unstoppable = job->unstoppable.listeners;
  for (StopListener* one = unstoppable.front(); one != nullptr; one = unstoppable.after(*one)) {
    WaitInfo wait = info_of(*one);
    const bool is_shield = wait.future == nullptr && wait.scope != nullptr;
    if (is_shield) tops.push_back(wait.scope);
    visit(std::move(wait));
  }
  for (const StopScope* top : tops) {
    if (top->has_told_ || !top->link_.is_surely_made()) continue;
    for (Walk walk(*top); StopListener* one = walk.next();) {
      if (one->describe != nullptr) {
        visit(info_of(*one));
      } else if (one->on_stop == nullptr) {
        auto& inner = static_cast<StopScope&>(*one);
        if (inner.job == job && !inner.has_told_) walk.enter(inner);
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
  BULKHEAD_ASSERT(reason != Status::ok);
  if (std::exception_ptr refusal = job != nullptr ? job->refusal() : nullptr) return refusal;
  try {
    std::string message = reason == Status::timed_out ? "timed out" : "cancelled";
    if (job != nullptr) {
      message += job->name().empty() ? " in " : " in job " + in_quotes(job->name()) + " of ";
      message += job->environment().label();
    }
    if (reason == Status::timed_out) return std::make_exception_ptr(TimedOut(message));
    return std::make_exception_ptr(Cancelled(message));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

}  // namespace bulkhead::detail
