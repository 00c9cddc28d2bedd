#pragma once

#include <memory>
#include <vector>

#include "bulkhead/io_pool.hpp"

namespace bulkhead {
namespace detail {
class SignalSubscriber;
}

/// Receives signals, from the moment that it is made. Any thread may make one, at any time,
/// whatever the threads' masks are. Each object for a signal gets every delivery. The last one to
/// end puts back the handler that the first one found. It must outlive its calls.
class Signals {
 public:
  /// Throws `UsageError` for no numbers, or one that cannot be awaited: `SIGKILL`, `SIGSTOP`,
  /// `SIGURG` or a fault. Throws `std::system_error` if there are no descriptors to spare.
  Signals(IoPool& io, const std::vector<int>& numbers);
  Signals(Signals&&) noexcept;
  Signals& operator=(Signals&&) noexcept;
  ~Signals();

  /// Waits for the next signal, and gives its number. Up to 32 of each are kept while nobody waits.
  /// Any number of calls may wait at once. A stop loses none.
  Task<int> next() const;

 private:
  IoPool* io_;
  std::unique_ptr<detail::SignalSubscriber> subscriber_;
};

}  // namespace bulkhead
