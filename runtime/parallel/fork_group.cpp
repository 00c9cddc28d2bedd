#include "bulkhead/detail/parallel/fork_group.hpp"

namespace bulkhead::detail {

void ForkGroup::fail() noexcept {
  if (!has_failed_.exchange(true, relaxed)) error_ = std::current_exception();
}

bool ForkGroup::fail_with_stop() noexcept {
  if (!has_failed_.exchange(true, relaxed)) error_ = scope_->stop_error(scope_->stop_reason());
  return true;
}

void ForkGroup::throw_failure() const { std::rethrow_exception(error_); }

}  // namespace bulkhead::detail
