#include "bulkhead/signals.hpp"

#include "bulkhead/when_all.hpp"
#include "io/io_core.hpp"
#include "io/signal_subscriber.hpp"

namespace bulkhead {
namespace {

Task<int> next_signal(IoPool& io, detail::SignalSubscriber& subscriber) {
  detail::Access::core(io).services().process.require_current();
  const auto [handled, blocked] = subscriber.descriptors();
  for (;;) {
    if (const std::optional<int> number = subscriber.take()) co_return *number;
    auto first = co_await when_any(io.wait(handled, Ready::read), io.wait(blocked, Ready::read));
    (first.index == 0 ? std::get<0>(first.results) : std::get<1>(first.results)).value();
  }
}

}  // namespace

Signals::Signals(IoPool& io, const std::vector<int>& numbers)
    : io_(&io), subscriber_(std::make_unique<detail::SignalSubscriber>(numbers)) {}

Signals::Signals(Signals&&) noexcept = default;
Signals& Signals::operator=(Signals&&) noexcept = default;
Signals::~Signals() = default;

Task<int> Signals::next() const {
  if (!subscriber_) throw UsageError("these Signals were moved from: use what they were moved to");
  return detail::as_operation(next_signal(*io_, *subscriber_));
}

}  // namespace bulkhead
