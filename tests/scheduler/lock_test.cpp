// The library's two locks.

#include <atomic>
#include <thread>
#include <vector>

#include "bulkhead/detail/base/sync.hpp"
#include "tests/support/runtime.hpp"

TEST_CASE_TEMPLATE("a lock admits one thread at a time", Mutex, bh::detail::Lock,
                   bh::detail::SpinLock) {
  constexpr int threads = 4;
  constexpr int rounds = 20'000;
  Mutex lock;
  int count = 0;
  std::atomic<int> refused = 0;
  std::vector<std::thread> contenders(threads);
  lock.lock();
  for (std::thread& contender : contenders) {
    contender = std::thread([&] {
      if (!lock.try_lock()) ++refused;
      for (int round = 0; round < rounds; ++round) {
        const bh::detail::Locked locked(lock);
        ++count;
      }
    });
  }
  test::until([&] { return refused == threads; });
  CHECK(count == 0);
  lock.unlock();
  for (std::thread& contender : contenders) contender.join();
  CHECK(count == threads * rounds);
}
