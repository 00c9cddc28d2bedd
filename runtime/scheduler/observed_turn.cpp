#include "runtime/scheduler/observed_turn.hpp"

#include "runtime/cancel/region.hpp"
#include "runtime/probes/strand.hpp"

namespace bulkhead::detail {

void ObservedTurn::begin(StopScope* scope, const Runnable* runnable) noexcept {
  has_begun_ = true;
  Observers& observers = *::new (&observers_) Observers;
  if (probes_.tracer.is_on()) {
    observers.trace = probes_.tracer.number();
    if (record_ != nullptr) record_->set_trace(observers.trace);
    const JobIdentity* job = job_in(scope);
    probes_.tracer.note(runnable != nullptr ? TraceEvent::turn : TraceEvent::stolen_fork,
                        job != nullptr ? job->name() : std::string_view(), runnable);
    if (const std::string* region = job != nullptr ? region_in(scope->context) : nullptr) {
      probes_.tracer.note(TraceEvent::region, *region);
    }
  }
  if (probes_.switches.is_on(Switches::turn_hooks)) observers.hooks.emplace(scope);
  if (!probes_.profiler.is_on()) return;
  probes_.profiler.follow();
  if (record_ == nullptr) observers.outer_work.emplace();
  const InScope inside(scope);
  profile_point(AtPoint::begin, runnable);
}

void ObservedTurn::end() noexcept {
  const bool is_outermost = record_ != nullptr;
  if (is_outermost && probes_.profiler.is_on()) probes_.profiler.follow();
  const ProfilePause* outer_work =
      has_begun_ && observers_.outer_work ? &*observers_.outer_work : nullptr;
  if (own_strand != nullptr && (is_outermost || outer_work != nullptr))
    own_strand->stop(outer_work);

  if (has_begun_ && observers_.trace == probes_.tracer.number()) {
    probes_.tracer.note(TraceEvent::end, {});
  } else if (is_outermost && probes_.tracer.is_on()) {
    probes_.tracer.end_earlier_turn();
  }
  if (has_begun_) observers_.~Observers();
}

}  // namespace bulkhead::detail
