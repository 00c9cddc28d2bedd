#pragma once

#include <cstddef>
#include <exception>
#include <vector>

#include "bulkhead/detail/base/job_identity.hpp"
#include "runtime/cancel/await_chain.hpp"

namespace bulkhead::detail {

/// Where the latest exceptions of one job first left a task. Any thread may call it.
///
/// It must not keep an exception alive, so it knows one by its address, type and message, which a
/// later one may share. The same exception is one that leaves a task that was awaiting the last
/// that it left.
class ErrorChains {
 public:
  /// The current exception, `error`, leaves the first of `frames`. Throws bad_alloc.
  static void note(JobIdentity& job, const std::exception_ptr& error, AwaitFrames frames,
                   bool is_stopped);

  /// Empty if the error left none of the job's tasks, or there is no memory to say where.
  static std::vector<AwaitSite> find(JobIdentity& job, const std::exception_ptr& error) noexcept;

  /// For an error that nobody will hear of.
  static void forget(JobIdentity& job, const std::exception_ptr& error) noexcept;

  /// For a continuation that ends, without having run, with the error of the job before it.
  static void pass_on(JobIdentity& from, JobIdentity& to) noexcept;

 private:
  struct Record {
    const void* address;
    std::size_t likeness;  ///< A hash of the type and the message.
    bool is_stopped;
    AwaitFrames first;
    AwaitFrames last;
  };

  void add(Record record);

  std::vector<Record> records_;  // The oldest first.
};

}  // namespace bulkhead::detail
