// Stand-ins for the C library's threads, mutexes and condition variables. Keys and `thread_local`
// need none, since each fibre has the thread-local storage of a real thread.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>

#include "bench/manycore/cache.hpp"
#include "bench/manycore/fibres.hpp"
#include "bench/manycore/kernel.hpp"

namespace manycore {
namespace {

/// The usual futex lock, in the first word of a pthread_mutex_t.
class [[gnu::may_alias]] Mutex {
 public:
  static Mutex& in(pthread_mutex_t* mutex) noexcept { return *reinterpret_cast<Mutex*>(mutex); }

  bool try_lock(CodeAddress at) noexcept {
    charge_atomic(Access::locked, this, at);
    if (state_ != unlocked) return false;
    state_ = locked;
    return true;
  }

  void lock(CodeAddress at) noexcept {
    if (try_lock(at)) return;
    while (state_ != unlocked) {
      state_ = contended;
      futex_wait(state_, contended);
      charge_atomic(Access::locked, this, at);
    }
    state_ = contended;  // Others may still be asleep.
  }

  void unlock(CodeAddress at) noexcept {
    charge_atomic(Access::locked, this, at);
    const bool has_waiters = state_ == contended;
    state_ = unlocked;
    if (has_waiters) futex_wake(state_, 1);
  }

 private:
  static constexpr std::uint32_t unlocked = 0;
  static constexpr std::uint32_t locked = 1;
  static constexpr std::uint32_t contended = 2;

  std::uint32_t state_;
};

/// A condition variable, in the first words of a pthread_cond_t. Its own line is not charged.
class [[gnu::may_alias]] Condition {
 public:
  static Condition& in(pthread_cond_t* condition) noexcept {
    return *reinterpret_cast<Condition*>(condition);
  }

  int wait(Mutex& mutex, Time deadline, CodeAddress at) noexcept {
    const std::uint32_t seen = signals_;
    ++waiters_;
    mutex.unlock(at);
    const int result = futex_wait(signals_, seen, deadline);
    --waiters_;
    mutex.lock(at);
    return result == -ETIMEDOUT ? ETIMEDOUT : 0;
  }

  void signal(int most) noexcept {
    if (waiters_ == 0) return;
    ++signals_;
    futex_wake(signals_, most);
  }

 private:
  std::uint32_t signals_;
  std::uint32_t waiters_;
};

/// The body of a real thread that exists only to lend its thread-local storage to a fibre.
[[noreturn]] void* lend_storage(void* has_started) noexcept {
  __atomic_store_n(static_cast<bool*>(has_started), true, __ATOMIC_RELEASE);
  for (;;) real_system_call(SYS_pause);
}

/// Returns once the C library has finished with the new thread's storage.
int start_lender(pthread_t* handle) noexcept {
  const auto create =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::size_t{128} << 10);
  bool has_started = false;
  const int error = create(handle, &attributes, lend_storage, &has_started);
  pthread_attr_destroy(&attributes);
  const timespec interval{.tv_sec = 0, .tv_nsec = 20'000};
  while (error == 0 && !__atomic_load_n(&has_started, __ATOMIC_ACQUIRE)) {
    real_system_call(SYS_nanosleep, reinterpret_cast<long>(&interval));
  }
  return error;
}

}  // namespace

extern "C" {

int pthread_create(pthread_t* handle, const pthread_attr_t*, void* (*body)(void*),
                   void* argument) noexcept {
  if (all_fibres().size() == max_fibres) return EAGAIN;
  if (const int error = start_lender(handle); error != 0) return error;
  self().now += cost::thread_start;
  start_fibre(body, argument, *handle);  // In glibc on x86-64, a handle is the thread pointer.
  return 0;
}

int pthread_join(pthread_t handle, void**) {
  for (const Fibre& fibre : all_fibres()) {
    while (fibre.thread_pointer == handle && !fibre.has_ended) sleep_on(&fibre);
  }
  return 0;
}

int pthread_detach(pthread_t) noexcept { return 0; }

// The library's threads name only themselves.
int pthread_setname_np(pthread_t, const char* name) noexcept {
  std::snprintf(self().name, sizeof self().name, "%s", name);
  return 0;
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  Mutex::in(mutex).lock(caller());
  return 0;
}

int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  return Mutex::in(mutex).try_lock(caller()) ? 0 : EBUSY;
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  Mutex::in(mutex).unlock(caller());
  return 0;
}

int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return Condition::in(condition).wait(Mutex::in(mutex), never, caller());
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t,
                           const timespec* until) {
  return Condition::in(condition).wait(Mutex::in(mutex), deadline_at(*until), caller());
}

int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  Condition::in(condition).signal(1);
  return 0;
}

int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  Condition::in(condition).signal(max_fibres);
  return 0;
}

int pthread_cond_destroy(pthread_cond_t*) noexcept { return 0; }

}  // extern "C"
}  // namespace manycore
