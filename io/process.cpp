// The public face of a child process.

#include "bulkhead/process.hpp"

#include "bulkhead/as_result.hpp"
#include "bulkhead/ready.hpp"
#include "bulkhead/timeout.hpp"
#include "bulkhead/when_all.hpp"
#include "io/calls.hpp"
#include "io/io_core.hpp"
#include "io/pauses.hpp"
#include "io/process_core.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead {
namespace detail {
namespace {

// A child that a stalled mount holds cannot die yet, and must not hold its caller past a deadline.
constexpr std::chrono::milliseconds time_to_die{250};

Task<int> reap(ProcessCore& child) {
  child.pool->services().process.require_current();
  // Without a pidfd, as before Linux 5.3, there are only the pauses. A debugger that holds the
  // child may delay its reaping beyond the notice.
  bool awaits_notice = static_cast<bool>(child.end_notice);
  for (Pauses pauses;;) {
    if (const std::optional<int> status = child.try_reap()) co_return *status;
    if (std::exchange(awaits_notice, false)) {
      co_await IoWait(*child.pool, {.code = IoCode::wait,
                                    .fd = child.end_notice.get(),
                                    .path = child.name.c_str(),
                                    .flags = events_for(Ready::read)});
    } else {
      co_await pauses.next();
    }
  }
}

template <class T>
Task<T> or_kill(ProcessCore& child, Task<T> work) {
  std::exception_ptr error;
  try {
    co_return co_await work;
  } catch (...) {
    error = std::current_exception();
  }
  child.signal(SIGKILL);
  static_cast<void>(co_await as_result(shield(time_to_die, reap(child))));
  std::rethrow_exception(error);
}

Task<> feed(const File& pipe, std::string input) {
  if (!pipe) co_return;
  try {
    co_await pipe.write_all(input);
  } catch (const IoError& error) {
    if (error.code().value() != EPIPE) throw;
  }
  co_await pipe.close();
}

Task<std::string> drain(const File& pipe, std::size_t most) {
  constexpr std::size_t least_room = 4096;
  std::string text;
  std::size_t size = 0;
  for (std::size_t got = pipe ? 1 : 0; got != 0;) {
    if (size == text.size())
      text.resize(size + std::clamp(most - size, std::size_t{1}, size + least_room));
    got = co_await pipe.read_some(std::span(text).subspan(size));
    size += got;
    if (size > most) {
      throw IoError(EMSGSIZE, "read more than " + std::to_string(most) + " bytes of the " +
                                  printable(pipe.path()));
    }
  }
  text.resize(size);
  co_return text;
}

Task<ProcessOutput> exchange_with(ProcessCore& child, std::string input, std::size_t most) {
  auto texts = co_await when_all(feed(child.pipes[0], std::move(input)),
                                 drain(child.pipes[1], most), drain(child.pipes[2], most));
  // Last, since only a child that is not reaped lets a stop reach what it has started.
  const int status = co_await reap(child);
  co_return ProcessOutput{status, std::move(std::get<1>(texts)), std::move(std::get<2>(texts))};
}

}  // namespace
}  // namespace detail

void Process::Abandon::operator()(detail::ProcessCore* core) const noexcept { core->abandon(); }

detail::ProcessCore& Process::core() const {
  if (!core_) throw UsageError("this Process is empty: get one from IoPool::spawn");
  return *core_;
}

const File& Process::input() const { return core().pipe(0); }
const File& Process::output() const { return core().pipe(1); }
const File& Process::errors() const { return core().pipe(2); }
int Process::pid() const { return core().pid; }

int Process::release() {
  const int released = std::exchange(core().pid, 0);
  core_.reset();
  return released;
}

void Process::kill(int signal) const {
  core().pool->services().process.require_current();
  if (const int error = core_->signal(signal)) {
    throw IoError(
        error, "send signal " + std::to_string(signal) + " to " + detail::in_quotes(core_->name));
  }
}

Task<int> Process::wait() const {
  return detail::as_operation(detail::or_kill(core(), detail::reap(core())));
}

Task<ProcessOutput> Process::communicate(std::string input, std::size_t most) const {
  if (!input.empty() && !this->input())
    throw UsageError("communicate was given input after its pipe was closed");
  return detail::as_operation(
      detail::or_kill(core(), detail::exchange_with(core(), std::move(input), most)));
}

}  // namespace bulkhead
