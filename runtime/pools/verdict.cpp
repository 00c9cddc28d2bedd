#include "runtime/pools/verdict.hpp"

#include <string>

#include "runtime/base/text.hpp"
#include "runtime/pools/pool_core.hpp"

namespace bulkhead::detail {
namespace {

std::string_view reason_for(Refusal refusal) noexcept {
  switch (refusal) {
    case Refusal::none:
    case Refusal::full:
      break;
    case Refusal::too_many_waiting:
      return "max_waiting_jobs are waiting outside its queue";
    case Refusal::all_wait_for_room:
      return "it is full, and each of its active jobs waits for room in it";
    case Refusal::would_block_worker:
      return "it is full, and the job could block its caller, a worker";
    case Refusal::dropped_as_oldest:
      return "it is full, and dropped its oldest job";
    case Refusal::max_wait:
      return "the job waited longer than max_wait";
    case Refusal::overloaded:
      return "it is overloaded, and the job has too little time left";
    case Refusal::shutting_down:
      return "it is shutting down";
    case Refusal::no_memory:
      return "there is no memory";
    case Refusal::no_thread:
      return "it has no thread, and the system will not give it one";
  }
  return "it is full";
}

}  // namespace

Verdict verdict_on(const Job& job) noexcept {
  if (const Status stop = job.root.stop_reason(); stop != Status::ok) return {stop};
  if (job.extras == nullptr) return {};
  if (job.extras->daemon && PoolCore::of(job).state() != State::running) return {Status::cancelled};
  return job.extras->has_waited_too_long.load(seq_cst) ? rejection(Refusal::max_wait) : Verdict{};
}

std::exception_ptr error_for(const Job& job, Verdict verdict) noexcept {
  // What an unstarted job borrows is unstarted for the same reason.
  if (const Job* borrower = job.borrower()) {
    if (std::exception_ptr refusal = borrower->refusal()) return refusal;
  }
  if (verdict.status != Status::rejected) return job.root.stop_error(verdict.status);
  try {
    const PoolCore& pool = PoolCore::of(job);
    const std::string which = job.name().empty() ? "a job" : "job " + in_quotes(job.name());
    return std::make_exception_ptr(Rejected(
        "pool " + in_quotes(pool.name()) + " rejected " + which + ": " +
        std::string(reason_for(verdict.refusal)) + " (" + std::string(to_string(pool.state())) +
        ", " + std::to_string(pool.admission.queued()) + " of " +
        std::to_string(pool.admission.capacity()) + " queued, " +
        std::to_string(pool.permits.taken()) + " active)"));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

}  // namespace bulkhead::detail
