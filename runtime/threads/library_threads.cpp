#include "runtime/threads/library_threads.hpp"

#include <pthread.h>
#include <unistd.h>

#include <mutex>

namespace bulkhead::detail {

struct LibraryThread::All {
  std::mutex lock;
  List<LibraryThread, &LibraryThread::link_> threads;
};

LibraryThread::All& LibraryThread::all() noexcept {
  static constinit All instance;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { instance.lock.lock(); }, [] { instance.lock.unlock(); },
                     [] {
                       instance.threads = {};
                       instance.lock.unlock();
                     });
  return instance;
}

LibraryThread::LibraryThread() noexcept : id_(gettid()), process_(getpid()) {
  const std::lock_guard locked(all().lock);
  all().threads.push_back(*this);
}

LibraryThread::~LibraryThread() {
  const std::lock_guard locked(all().lock);
  if (process_ == getpid()) all().threads.remove(*this);
}

bool LibraryThread::has_id(int id) noexcept {
  const std::lock_guard locked(all().lock);
  const LibraryThread* one = all().threads.front();
  while (one != nullptr && one->id_ != id) one = all().threads.after(*one);
  return one != nullptr;
}

}  // namespace bulkhead::detail
