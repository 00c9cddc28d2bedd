#include "runtime/scheduler/turn_hooks.hpp"

#include "runtime/cancel/report.hpp"

namespace bulkhead::detail {

TurnHooks::TurnHooks(const StopScope* scope) noexcept : job_(job_in(scope)) {
  if (outer_ != nullptr) outer_->call(&Hooks::on_suspend);
  if (job_ == nullptr) return;
  pool_ = &job_->environment();
  hooks_ = pool_->turn_hooks();
  if (!hooks_) return;
  context_ = Ref<const ContextValues>::share(scope->context);
  try {
    name_ = job_->name();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the hooks get no name
  }
  call(&Hooks::on_resume);
}

TurnHooks::~TurnHooks() {
  end();
  current_ = outer_;
  if (outer_ == nullptr || !outer_->hooks_) return;
  if (job_in(this_thread.scope) == outer_->job_) {
    outer_->context_ = Ref<const ContextValues>::share(current_context());
  }
  outer_->call(&Hooks::on_resume);
}

void TurnHooks::end() noexcept {
  call(&Hooks::on_suspend);
  hooks_ = nullptr;
  context_ = {};
}

void TurnHooks::call(std::function<void(std::string_view)> Hooks::* hook) const noexcept {
  if (!hooks_ || !(*hooks_.*hook)) return;
  StopScope scope;
  scope.context = context_.get();
  const InScope entered(&scope);
  call_hook(pool_->services().reporter, pool_->name(), name_, [&] { (*hooks_.*hook)(name_); });
}

}  // namespace bulkhead::detail
