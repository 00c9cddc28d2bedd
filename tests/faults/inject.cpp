// The linker's --wrap sends calls here. Unlike a replaced operator new, that also works under the
// sanitizers, and reaches plain calls of malloc.

#include "tests/faults/inject.hpp"

#include <pthread.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <limits>
#include <new>
#include <utility>

#include "bulkhead/detail/threads/thread_state.hpp"

namespace test {
namespace {

constexpr std::int64_t plenty = std::numeric_limits<std::int64_t>::max();

struct Supply {
  bool grants() {
    const std::int64_t before = left.fetch_sub(1, std::memory_order_relaxed);
    return before > 0 || (before < 0 && lasting.load(std::memory_order_relaxed) == Lasting::once);
  }

  std::atomic<std::int64_t> left{plenty};
  std::atomic<Lasting> lasting{Lasting::once};
};

Supply& supply_of(Resource resource) {
  static constinit std::array<Supply, 2> supplies;
  return supplies[static_cast<std::size_t>(resource)];
}

constinit std::atomic<std::uint64_t> by_workers{0};
constinit std::atomic<const CallHook::Function*> call_hook{nullptr};

void claim_memory() {
  if (bulkhead::detail::this_thread.role == bulkhead::detail::Role::compute) ++by_workers;
  if (!supply_of(Resource::memory).grants()) throw std::bad_alloc();
}

}  // namespace

Shortage::Shortage(Resource resource, std::int64_t successes, Lasting lasting)
    : resource_(resource) {
  supply_of(resource).lasting = lasting;
  supply_of(resource).left = successes;
}

Shortage::~Shortage() { supply_of(resource_).left = plenty; }

bool Shortage::has_struck() const { return supply_of(resource_).left < 0; }

CallHook::CallHook(Function hook) : hook_(std::move(hook)) { call_hook = &hook_; }
CallHook::~CallHook() { call_hook = nullptr; }

std::uint64_t allocations_by_workers() { return by_workers; }

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" {

void* __real__Znwm(std::size_t size);
void* __wrap__Znwm(std::size_t size) {
  claim_memory();
  return __real__Znwm(size);
}

void* __real__Znam(std::size_t size);
void* __wrap__Znam(std::size_t size) {
  claim_memory();
  return __real__Znam(size);
}

void* __real__ZnwmSt11align_val_t(std::size_t size, std::align_val_t alignment);
void* __wrap__ZnwmSt11align_val_t(std::size_t size, std::align_val_t alignment) {
  claim_memory();
  return __real__ZnwmSt11align_val_t(size, alignment);
}

void* __real_malloc(std::size_t size);
void* __wrap_malloc(std::size_t size) {
  return supply_of(Resource::memory).grants() ? __real_malloc(size) : nullptr;
}

int __real_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*main)(void*),
                          void* argument) {
  if (!supply_of(Resource::threads).grants()) return EAGAIN;
  return __real_pthread_create(thread, attributes, main, argument);
}

// On x86-64 and AArch64 a variadic call passes integers as any other does.
long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  const CallHook::Function* hook = number != SYS_futex ? call_hook.load() : nullptr;
  if (hook != nullptr) {
    if (const auto result = (*hook)({number, {a, b, c, d, e, f}})) return *result;
  }
  return __real_syscall(number, a, b, c, d, e, f);
}
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace test
