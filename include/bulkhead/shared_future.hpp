#pragma once

#include <optional>
#include <type_traits>

#include "bulkhead/detail/jobs/shared_outcome.hpp"
#include "bulkhead/future.hpp"

namespace bulkhead {

/// An outcome that any number of tasks and threads can wait for and read, from `Future::share`.
/// Copies refer to the same outcome, and any thread may call the `const` members of one, at once.
///
/// A waiter that is stopped throws its stop, and the work goes on for the others. A failure that no
/// reader has met goes to `Config::on_error` once the last copy is gone. The calls that wait throw
/// `UsageError` unless it is `valid`.
template <class T>
class SharedFuture : public detail::NativeAwaitable {
 public:
  /// What a read gives: nothing, or a reference that is good for as long as any copy lives.
  using Reference = std::conditional_t<std::is_void_v<T>, void, const detail::Value<T>&>;

  /// An empty one, to assign to.
  SharedFuture() = default;

  /// Uses `future` up. After bad_alloc it is as it was.
  explicit SharedFuture(Future<T>&& future) {
    detail::Access::state(future);
    shared_ = detail::Ref<detail::SharedOutcome>::adopt(new detail::SharedOutcome);
    shared_->start(detail::Access::release(future));
  }

  /// False if it is empty, or was moved from.
  bool valid() const noexcept { return static_cast<bool>(shared_); }
  /// Whether the outcome is in.
  bool ready() const noexcept { return shared_ && shared_->ready(); }

  /// As `Future::cancel`, for every reader.
  void cancel() const noexcept {
    if (shared_) shared_->cancel();
  }

  /// Blocks, and gives the value or throws the error. On a compute worker it is a `UsageError`:
  /// `co_await` there.
  Reference get() const {
    detail::require_may_block("SharedFuture::get", "co_await in a Task");
    shared()->block_for(Duration::never());
    return read(shared_->value());
  }

  /// As `Future::wait_for`.
  bool wait_for(Duration limit) const {
    detail::require_may_block("SharedFuture::wait_for", "ready(), or co_await in a Task");
    shared()->block_for(limit);
    return ready();
  }

  /// As `get`, for a `Task`.
  auto operator co_await() const { return Await(shared()); }

 private:
  struct [[nodiscard]] Await : detail::SharedOutcome::Await {
    using detail::SharedOutcome::Await::Await;
    Reference await_resume() { return read(end()); }
  };

  static Reference read([[maybe_unused]] const void* value) noexcept {
    if constexpr (!std::is_void_v<T>) return **static_cast<const std::optional<T>*>(value);
  }

  const detail::Ref<detail::SharedOutcome>& shared() const {
    if (!shared_) throw UsageError("this SharedFuture is empty: get one from Future::share");
    return shared_;
  }

  detail::Ref<detail::SharedOutcome> shared_;
};

}  // namespace bulkhead
