#include "runtime/services/owning_process.hpp"

#include <pthread.h>

#include "bulkhead/errors.hpp"

namespace bulkhead::detail {

OwningProcess::OwningProcess() noexcept : forks_at_start_(forks_seen.load(relaxed)) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { forks_seen.fetch_add(1, relaxed); });
}

void OwningProcess::throw_forked() {
  throw UsageError("this Runtime belongs to the parent process: make a new one after fork()");
}

}  // namespace bulkhead::detail
