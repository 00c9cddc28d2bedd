#pragma once

#include "bulkhead/detail/probes/dependencies.hpp"
#include "runtime/base/parker.hpp"
#include "runtime/probes/profiler.hpp"
#include "runtime/probes/tracer.hpp"

namespace bulkhead::detail {

/// What the layers of one runtime tell its observers through.
struct Probes {
  /// The calling thread hands new work to a pool.
  void note_submission(const Runnable& work) noexcept {
    if (switches.is_any_on()) observe_submission(work);
  }

  /// It lets suspended work go on. Its own scope may have ended.
  void note_resumption(const Runnable& work) noexcept {
    if (switches.is_any_on()) observe_resumption(work);
  }

  Parker<> watchdog;  ///< Woken after a submission, and by a worker that has found work.
  Switches switches;
  Tracer tracer{switches};
  Profiler profiler{switches};

 private:
  [[gnu::cold, gnu::noinline]] void observe_submission(const Runnable& work) noexcept {
    tracer.note(TraceEvent::hand_over, "submit", &work);
    profiler.follow_caller();
    profile_point(AtPoint::fork, &work);
  }

  [[gnu::cold, gnu::noinline]] void observe_resumption(const Runnable& work) noexcept {
    tracer.note(TraceEvent::hand_over, "resume", &work);
    profiler.follow_caller(Profiler::ReadsScope::no);
    profile_point(AtPoint::arrive, &work);
  }
};

}  // namespace bulkhead::detail
