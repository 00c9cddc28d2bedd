#include "runtime/threads/starter.hpp"

#include <unistd.h>

namespace bulkhead::detail {

Starter::Starter(Placer& placer, const ThreadPlan& where)
    : process_(getpid()),
      thread_(placer, {.pool = "bh-starter", .where = where, .nice = {}, .runs_user_code = false},
              [this] { serve(); }) {}

Starter::~Starter() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

int Starter::call(const std::function<int()>& create) {
  if (getpid() != process_) return create();
  const std::lock_guard turn(one_caller_);
  std::unique_lock lock(mutex_);
  request_ = &create;
  changed_.notify_all();
  changed_.wait(lock, [&] { return request_ == nullptr; });
  return result_;
}

void Starter::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return request_ != nullptr || stopping_; });
    if (stopping_) return;
    result_ = (*request_)();
    request_ = nullptr;
    changed_.notify_all();
  }
}

}  // namespace bulkhead::detail
