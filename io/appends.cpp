#include "io/appends.hpp"

#include <pthread.h>
#include <sys/uio.h>

#include <thread>

#include "bulkhead/detail/base/assert.hpp"
#include "io/calls.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

constexpr std::size_t fits_one_call = std::size_t{2047} << 20;

// Invariant: no append is counted in while `large_record` is set, and whoever set that writes only
// once the count is 0. Each acquire pairs with the release of whoever wrote before.
constexpr unsigned large_record = 1;
constexpr unsigned one_append = 2;
constinit std::atomic<unsigned> appends_under_way{0};

/// Only a large record makes anybody wait, and it takes seconds.
template <class Condition>
void nap_until(Condition holds) noexcept {
  while (!holds()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

long write_rest(OperationCore& op) noexcept {
  for (;;) {
    const Transfer next(op);
    const iovec rest{next.data, op.size - op.done};
    const long wrote = system_call(SYS_pwritev2, op.fd, &rest, 1L, next.offset, 0L, 0);
    if (wrote <= 0 || static_cast<std::size_t>(wrote) == rest.iov_len) return wrote;
    op.done += static_cast<std::size_t>(wrote);
  }
}

long append_large_record(OperationCore& op) noexcept {
  nap_until([] { return (appends_under_way.fetch_or(large_record, relaxed) & large_record) == 0; });
  nap_until([] { return appends_under_way.load(acquire) == large_record; });
  const long result = write_rest(op);
  appends_under_way.fetch_sub(large_record, release);
  return result;
}

}  // namespace

void prepare_appends() noexcept {
  // The threads that a forked child would wait for are not there.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { appends_under_way.store(0, relaxed); });
}

bool try_begin_append() noexcept {
  unsigned seen = appends_under_way.load(relaxed);
  while ((seen & large_record) == 0) {
    if (appends_under_way.compare_exchange_weak(seen, seen + one_append, acquire)) return true;
  }
  return false;
}

void end_append() noexcept {
  const unsigned before = appends_under_way.fetch_sub(one_append, release);
  BULKHEAD_ASSERT(before >= one_append);
}

long append(OperationCore& op) noexcept {
  if (op.size > fits_one_call) return append_large_record(op);
  nap_until(try_begin_append);
  const long result = write_rest(op);
  end_append();
  return result;
}

}  // namespace bulkhead::detail
