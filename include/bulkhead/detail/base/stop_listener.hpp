#pragma once

#include <cstdint>
#include <string>

#include "bulkhead/detail/base/list.hpp"
#include "bulkhead/detail/base/sync.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead::detail {

class Completion;
class StopScope;
class ThreadHost;
struct ListenerList;

/// What a wait is for.
struct WaitInfo {
  std::string text{};                ///< For a dump, as in "a sleep".
  Completion* future = nullptr;      ///< If it is for one.
  const StopScope* scope = nullptr;  ///< That waits for the future; without one, a shielded scope.
  const ThreadHost* host = nullptr;  ///< If a thread of that pool is the one that waits.
  bool has_limit = false;            ///< The waiter may go on without the future, and stop nothing.
  bool is_for_guest = false;         ///< That thread is running the job, as a guest.
  void* waiter = nullptr;            ///< That of the `ListedWait`.
  std::uintptr_t holder = 0;         ///< If it is for a mutex, the `holder_mark` of that.
  std::uint32_t grants = 0;          ///< How many waiters that mutex has served.
};

/// Something that really waits, and so must be told of a stop.
struct StopListener {
  /// Called once at most, under its list's lock, on any thread: be brief and run no user code.
  void (*on_stop)(StopListener&, Status reason) noexcept;
  /// Called under the same lock. Null unless this is a `ListedWait`.
  WaitInfo (*describe)(const StopListener&);
  ListLink<StopListener> link;
  ListenerList* list;  ///< That it is in.
};

/// A listener that a dump shows.
struct ListedWait : StopListener {
  void* waiter;  ///< The frame of the `Task` that waits, or null.
};

/// Listeners, and the lock that guards them.
struct ListenerList {
  /// The caller holds the lock.
  void add_locked(StopListener& listener) noexcept {
    listener.list = this;
    listeners.push_back(listener);
  }

  void add(StopListener& listener) noexcept {
    const Locked locked(lock);
    add_locked(listener);
  }

  /// After this, neither of its functions is running or will be called.
  static void remove(StopListener& listener) noexcept {
    const Locked locked(listener.list->lock);
    listener.list->listeners.remove(listener);
  }

  SpinLock lock;
  List<StopListener, &StopListener::link> listeners;
};

}  // namespace bulkhead::detail
