#include "bench/harness/stopwatch.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

/// A mean, because the timer's step can be half of the cost and a median would snap to it. The
/// slowest tenth is left out, for interruptions.
double typical(std::vector<double> costs) {
  if (costs.empty()) return 0;
  std::ranges::sort(costs);
  costs.resize(costs.size() - costs.size() / 10);
  return std::reduce(costs.begin(), costs.end()) / static_cast<double>(costs.size());
}

}  // namespace

void Stopwatch::calibrate() {
  const auto nothing = bench::Body::from_loop([](bench::Call& call, std::size_t) {
    call.resume();
    call.pause();
  });
  overhead_ = {};
  std::vector<double> ticks, cpu_ns;
  std::array<std::vector<double>, event_kinds> events;
  for (int attempt = 0; attempt < 500; ++attempt) {
    const Interval cost = time(nothing, 1).timed;
    ticks.push_back(cost.ticks);
    cpu_ns.push_back(cost.cpu_ns);
    for (std::size_t i = 0; i < event_kinds; ++i) {
      if (cost.events[i]) events[i].push_back(*cost.events[i]);
    }
  }
  overhead_ = {typical(ticks), typical(cpu_ns)};
  for (std::size_t i = 0; i < event_kinds; ++i) overhead_.events[i] = typical(events[i]);
}

TimedBatch Stopwatch::time(const bench::Body& body, std::size_t calls) {
  batch_ = {};
  batch_.timed.events.fill(0);
  kept_a_constant.store(false, std::memory_order_relaxed);
  body.run(*this, calls);
  pause();
  batch_.kept_a_constant = kept_a_constant.load(std::memory_order_relaxed);
  batch_.counters = take_counters();
  for (const CounterTotal& counter : batch_.counters) {
    if (!std::isfinite(counter.amount)) {
      throw UsageError("counter " + in_quotes(counter.name) +
                       " was given an amount that is not finite");
    }
  }
  if (batch_.intervals == 0 && !batch_.manual_ns) {
    throw UsageError("the loop timed nothing: it starts paused, so call resume() before the work");
  }

  const auto deduct = [&](double& total, double cost) {
    total = std::max(total - cost * static_cast<double>(batch_.intervals), 0.0);
  };
  deduct(batch_.timed.ticks, overhead_.ticks);
  deduct(batch_.timed.cpu_ns, overhead_.cpu_ns);
  for (std::size_t i = 0; i < event_kinds; ++i) {
    if (auto& total = batch_.timed.events[i]) deduct(*total, overhead_.events[i].value_or(0));
  }
  return std::move(batch_);
}

void Stopwatch::on_resume() {
  allocated_at_resume_ = allocation_totals();
  instruments_.start();
}

void Stopwatch::on_pause(std::int64_t ticks) {
  const Interval interval = instruments_.stop(ticks);
  const AllocationTotals allocated = allocation_totals();
  batch_.allocated.blocks += allocated.blocks - allocated_at_resume_.blocks;
  batch_.allocated.bytes += allocated.bytes - allocated_at_resume_.bytes;
  ++batch_.intervals;
  batch_.timed.ticks += interval.ticks;
  batch_.timed.cpu_ns += interval.cpu_ns;
  for (std::size_t i = 0; i < event_kinds; ++i) {
    auto& total = batch_.timed.events[i];
    total =
        total && interval.events[i] ? std::optional(*total + *interval.events[i]) : std::nullopt;
  }
}

void Stopwatch::set_time(Duration time) {
  if (time < Duration{}) throw UsageError("set_time was given a negative time");
  batch_.manual_ns = batch_.manual_ns.value_or(0) + to_ns(time);
}

}  // namespace bulkhead::detail

void bulkhead::bench::Call::add_counter(std::string_view name, bool is_rate, double amount) {
  const bool was_running = running_;
  pause();
  counters_.push_back({std::string(name), is_rate, amount});
  if (was_running) resume();
}
