#include <malloc.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <utility>

#include "tests/support/runtime.hpp"
#include "tests/support/skip.hpp"

namespace {

using LastWords = std::function<void()>;

void in_thread_local_destructor(LastWords words) {
  thread_local struct Speaker {
    ~Speaker() { words(); }
    LastWords words;
  } speaker;
  speaker.words = std::move(words);
}

/// In the second round of key destructors, and so after those of every key that was set before.
void in_key_destructor(LastWords words) {
  thread_local int round = 0;
  static pthread_key_t key;
  static const int error = pthread_key_create(&key, [](void* value) {
    if (++round == 1) {
      pthread_setspecific(key, value);
    } else {
      (*std::unique_ptr<LastWords>(static_cast<LastWords*>(value)))();
    }
  });
  REQUIRE(error == 0);
  pthread_setspecific(key, new LastWords(std::move(words)));
}

bool has_robust_mutexes() {
  void* head = nullptr;
  std::size_t size = 0;
  return syscall(SYS_get_robust_list, 0, &head, &size) == 0;
}

}  // namespace

TEST_CASE("a WorkerLocal value is its thread's own through all of the thread's destructors") {
  for (const auto at_end : {in_thread_local_destructor, in_key_destructor}) {
    bh::WorkerLocal<long> counts;
    std::latch ending(1), begun(1);
    const long *first = nullptr, *last = nullptr, *other = nullptr;
    std::thread old_thread([&] {
      at_end([&] {
        ending.count_down();
        begun.wait();
        last = &counts.local();
      });
      first = &counts.local();
    });
    ending.wait();
    std::thread([&] { other = &counts.local(); }).join();
    begun.count_down();
    old_thread.join();
    CHECK(last == first);
    CHECK(other != first);
  }
}

TEST_CASE("threads that follow one another share a WorkerLocal value, however late they ask") {
  if (!has_robust_mutexes()) return test::skip("there are no robust mutexes, as under qemu-user");
  bh::WorkerLocal<long> counts;
  const auto count = [&] { ++counts.local(); };
  for (int i = 0; i < 50; ++i) {
    std::thread(count).join();
    std::thread(in_thread_local_destructor, count).join();
    std::thread(in_key_destructor, count).join();
  }
  CHECK(counts.size() == 1);
  CHECK(*counts.begin() == 150);
}

TEST_CASE("a thread's spare frames are freed even if a key's destructor made the first of them") {
  static constexpr std::size_t size = 2000, frames = 100, threads = 20;
  const auto use_frames = [] {
    std::array<void*, frames> blocks{};
    for (void*& block : blocks) block = bh::detail::Pooled::allocate(size);
    for (void* block : blocks) bh::detail::Pooled::deallocate(block, size);
  };
  std::thread(in_key_destructor, use_frames).join();
  const std::size_t before = mallinfo2().uordblks;
  for (std::size_t i = 0; i < threads; ++i) std::thread(in_key_destructor, use_frames).join();
  CHECK(mallinfo2().uordblks < before + size * frames);
}
