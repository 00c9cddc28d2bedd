#include "bulkhead/detail/jobs/shared_outcome.hpp"

#include "runtime/jobs/job_pool.hpp"

namespace bulkhead::detail {

class SharedOutcome::Follower final : public Completion, public Link {
 public:
  explicit Follower(Ref<Completion> source) noexcept : Link{}, source_(std::move(source)) {
    pool = source_->pool;  // The source keeps it alive.
  }

  void* value() noexcept override { return nullptr; }
  std::string_view origin() const noexcept override { return {}; }
  std::string describe() const override { return source_->describe(); }
  void stop(Status /*reason*/) noexcept override {}
  /// A stop ends the reader's wait and not the work, so the reader's own thread must not run that.
  bool may_end_early() const noexcept override { return true; }
  Ref<Completion> input(std::size_t index) noexcept override {
    return index == 0 ? source_ : Ref<Completion>();
  }

  bool is_listed = false;  ///< Under the lock of its `SharedOutcome`.

 private:
  Ref<Completion> source_;
};

void SharedOutcome::start(Ref<Completion> source) noexcept {
  source_ = std::move(source);
  run = [](Runnable& runnable) noexcept {
    Ref<SharedOutcome>::adopt(static_cast<SharedOutcome*>(&runnable))->release_followers();
  };
  retain();
  if (!source_->observe(*this)) drop();
}

void SharedOutcome::drop() noexcept {
  if (!refs_.drop()) return;
  if (source_ && !has_thrown_.load(relaxed)) source_->abandon();
  delete this;
}

/// The follower is ready at once if the source is.
Ref<Completion> SharedOutcome::follow() {
  source_->pool->environment().services().process.require_current();
  auto follower = Ref<Follower>::adopt(new Follower(source_));
  const Locked locked(lock_);
  if (ready()) {
    follower->publish(Status::ok, nullptr);
  } else {
    follower->is_listed = true;
    followers_.push_back(*Ref<Follower>(follower).leak());
  }
  return follower;
}

void SharedOutcome::unfollow(Completion& follower) noexcept {
  auto& own = static_cast<Follower&>(follower);
  const Locked locked(lock_);
  if (!std::exchange(own.is_listed, false)) return;
  followers_.remove(own);
  own.drop();  // Not the last count, which is the caller's.
}

void SharedOutcome::release_followers() noexcept {
  for (;;) {
    Ref<Follower> next;
    {
      const Locked locked(lock_);
      next = Ref<Follower>::adopt(static_cast<Follower*>(followers_.pop_front()));
      if (!next) return;
      next->is_listed = false;
    }
    next->publish(Status::ok, nullptr);
  }
}

void SharedOutcome::block_for(Duration limit) {
  if (ready()) return;
  const Ref<Completion> follower = follow();
  follower->block_for(limit);
  unfollow(*follower);
}

const void* SharedOutcome::value() {
  if (!ready()) this_thread.scope->throw_if_stopped();
  profile_point(AtPoint::follow, &source_->slot);
  if (source_->status == Status::ok) return source_->value();
  has_thrown_.store(true, relaxed);
  std::rethrow_exception(source_->error);
}

bool SharedOutcome::Await::wait(std::coroutine_handle<> waiter) {
  follower_ = shared_->follow();
  wait_.emplace(*follower_).announce();
  return wait_->suspend(waiter);
}

void SharedOutcome::Await::stop_following() {
  static_cast<void>(wait_->end());
  wait_.reset();
  shared_->unfollow(*follower_);
}

}  // namespace bulkhead::detail
