#include "runtime/scheduler/observed_turn.hpp"

#include <optional>

#include "runtime/cancel/region.hpp"
#include "runtime/probes/strand.hpp"
#include "runtime/scheduler/turn_hooks.hpp"

namespace bulkhead::detail {
namespace {

/// Gives the number of the trace, or 0 if none is under way.
unsigned begin_in_trace(Tracer& tracer, Turn turn) noexcept {
  if (!tracer.is_on()) return 0;
  const unsigned trace = tracer.number();
  if (turn.record != nullptr) turn.record->set_trace(trace);
  const JobIdentity* job = job_in(turn.scope);
  tracer.note(turn.runnable != nullptr ? TraceEvent::turn : TraceEvent::stolen_fork,
              job != nullptr ? job->name() : std::string_view(), turn.runnable);
  if (const std::string* region = job != nullptr ? region_in(turn.scope->context) : nullptr) {
    tracer.note(TraceEvent::region, *region);
  }
  return trace;
}

void end_outermost_in_profile(Profiler& profiler) noexcept {
  // Otherwise any strand is of a profile that has ended, or of another runtime that the job used.
  if (!profiler.is_on()) return Strand::leave();
  profiler.follow();
  if (own_strand != nullptr) own_strand->stop(nullptr);
}

}  // namespace

void run_under_observers(Probes& probes, Turn turn, CallRef work) noexcept {
  const bool is_outermost = turn.record != nullptr;
  const unsigned trace = begin_in_trace(probes.tracer, turn);
  if (is_outermost) turn.record->begin_turn(job_in(turn.scope));
  std::optional<ProfilePause> outer_work;
  {
    std::optional<TurnHooks> hooks;
    if (probes.switches.is_on(Switches::turn_hooks)) hooks.emplace(turn.scope);
    if (probes.profiler.is_on()) {
      probes.profiler.follow();
      if (!is_outermost) outer_work.emplace();
      const InScope inside(turn.scope);
      profile_point(AtPoint::begin, turn.runnable);
    }
    work();
    if (outer_work && own_strand != nullptr) own_strand->stop(&*outer_work);
  }
  if (is_outermost) {
    turn.record->end_turn();
    end_outermost_in_profile(probes.profiler);
  }
  if (trace == probes.tracer.number()) {
    probes.tracer.note(TraceEvent::end, {});
  } else if (is_outermost && probes.tracer.is_on()) {
    probes.tracer.end_earlier_turn();
  }
}

void end_turn_for_observers(Probes& probes) noexcept {
  end_outermost_in_profile(probes.profiler);
  if (probes.tracer.is_on()) probes.tracer.end_earlier_turn();
}

}  // namespace bulkhead::detail
