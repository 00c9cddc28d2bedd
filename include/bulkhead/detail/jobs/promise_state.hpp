#pragma once

#include <string>

#include "bulkhead/detail/jobs/completion.hpp"

namespace bulkhead::detail {

/// The part of a `Promise` that does not depend on its type.
class PromiseState : public Completion {
 public:
  /// Null stands for the pool of the current job.
  PromiseState(JobPool* owner, std::string name);

  Ref<Completion> give_future();
  bool fail(Status outcome, std::exception_ptr cause) noexcept;
  /// The last `Promise` is gone.
  void disown() noexcept;

  std::string_view origin() const noexcept final { return name_; }
  void stop(Status reason) noexcept final;

 private:
  std::string name_;
  std::atomic<bool> future_given_{false};
};

}  // namespace bulkhead::detail
