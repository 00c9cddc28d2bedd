#include "bench/harness/open_loop.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <iterator>
#include <limits>
#include <random>
#include <thread>

#include "bench/harness/stopwatch.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead::detail {

/// When each request ended. Requests share it, so that a late one writes to live memory.
/// A slot changes once, from `pending`, and publishes nothing but itself: relaxed order is enough.
class RequestLedger : public std::enable_shared_from_this<RequestLedger> {
 public:
  static constexpr std::int64_t pending = -1, failed = -2;

  RequestLedger(std::shared_ptr<LoadClock> clock, std::size_t requests)
      : clock_(std::move(clock)), endings_(requests) {
    for (auto& ending : endings_) ending.store(pending, std::memory_order_relaxed);
  }

  bench::Request request(std::size_t index) { return {shared_from_this(), index}; }
  std::int64_t ending(std::size_t index) const {
    return endings_[index].load(std::memory_order_relaxed);
  }

  void end(std::size_t index, bool succeeded) noexcept {
    std::int64_t expected = pending;
    endings_[index].compare_exchange_strong(expected, succeeded ? clock_->now() : failed,
                                            std::memory_order_relaxed);
  }

 private:
  std::shared_ptr<LoadClock> clock_;
  std::vector<std::atomic<std::int64_t>> endings_;
};

namespace {

using bench::Latency;
using bench::Load;

constexpr double forever = std::numeric_limits<double>::infinity();

class SteadyLoadClock final : public LoadClock {
 public:
  std::int64_t now() noexcept override {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  // A sleep ends tens of microseconds late, which would be charged to the service.
  void wait_until(std::int64_t time) override {
    constexpr std::int64_t spin_ns = 300'000;
    std::this_thread::sleep_for(std::chrono::nanoseconds(time - spin_ns - now()));
    while (now() < time) bench::clobber();
  }

  void nap() override { std::this_thread::sleep_for(std::chrono::microseconds(200)); }
};

void validate(const Load& load) {
  if (!std::isfinite(load.rate) || load.rate <= 0) {
    throw UsageError("Load::rate must be a positive number of requests a second");
  }
  if (load.time <= Duration{} || std::min(load.warm_up, load.drain) < Duration{}) {
    throw UsageError("Load::time must be positive, and warm_up and drain must not be negative");
  }
  const double seconds = (to_ns(load.warm_up) + to_ns(load.time)) / 1e9;
  if (load.rate * seconds > 1e8 || seconds > 1e8) {
    throw UsageError("every request is recorded, up to 100 million; lower Load::rate or time");
  }
}

/// Appends the arrivals from `begin`, where the first one falls, for `span`.
void schedule(std::vector<std::int64_t>& arrivals, double begin, double span, const Load& load,
              std::mt19937_64& random) {
  const double mean_gap = 1e9 / load.rate;
  std::exponential_distribution<double> random_gap;
  for (double gaps = 0; gaps * 1e9 < span * load.rate;) {
    arrivals.push_back(std::llround(gaps == 0 ? begin : begin + gaps * mean_gap));
    gaps += load.arrivals == bench::Arrivals::even ? 1 : random_gap(random);
  }
}

double nearest_rank(const std::vector<double>& sorted, double percent) {
  if (sorted.empty()) return forever;
  // Without the nudge, 99.9% of 1,000 would round up to the last.
  const double rank = std::ceil(percent / 100 * static_cast<double>(sorted.size()) - 1e-6);
  return sorted[static_cast<std::size_t>(std::max(rank, 1.0)) - 1];
}

void add_percentiles_and_notes(Latency& result) {
  std::ranges::sort(result.sorted_ns);
  result.p50_ns = result.percentile_ns(50);
  result.p90_ns = result.percentile_ns(90);
  result.p99_ns = result.percentile_ns(99);
  result.p999_ns = result.percentile_ns(99.9);
  result.max_ns = result.percentile_ns(100);

  auto& notes = result.notes;
  if (result.unfinished != 0) {
    notes.push_back(std::to_string(result.unfinished) + " requests did not end in time");
  }
  if (result.failed != 0) {
    notes.push_back(std::to_string(result.failed) + " failed requests are not in the percentiles");
  }
  if (result.completed_per_second < 0.9 * result.offered_per_second) {
    notes.emplace_back("the service did not keep up with the offered rate");
  }
  if (result.start_lag_p99_ns > result.p99_ns / 2) {
    notes.emplace_back("the tail is mostly late starts: the calling thread was busy or preempted");
  }
  if (result.sorted_ns.size() < 1000) notes.emplace_back("too few requests to resolve p99.9");
}

}  // namespace

Latency run_open_loop(const std::shared_ptr<LoadClock>& clock, const bench::Service& service,
                      const Load& load) {
  validate(load);
  std::mt19937_64 random(load.seed);
  std::vector<std::int64_t> arrivals;
  schedule(arrivals, 0, to_ns(load.warm_up), load, random);
  const std::size_t first = arrivals.size();
  schedule(arrivals, to_ns(load.warm_up), to_ns(load.time), load, random);
  const auto ledger = std::make_shared<RequestLedger>(clock, arrivals.size());
  std::vector<double> lags(arrivals.size());

  const std::int64_t origin = clock->now();
  const double give_up_after = to_ns(load.warm_up) + to_ns(load.time) + to_ns(load.drain);
  const auto since_origin = [&](std::int64_t time) { return static_cast<double>(time - origin); };
  std::size_t started = 0;
  for (; started < arrivals.size(); ++started) {
    bench::Request request = ledger->request(started);
    clock->wait_until(origin + arrivals[started]);
    const double now = since_origin(clock->now());
    if (now > give_up_after) break;
    lags[started] = now - static_cast<double>(arrivals[started]);
    service.start(std::move(request));
  }
  for (std::size_t i = 0; i < started; ++i) {
    while (ledger->ending(i) == RequestLedger::pending &&
           since_origin(clock->now()) < give_up_after) {
      clock->nap();
    }
  }

  Latency result;
  const std::int64_t gave_up_at = clock->now();
  double busy_ns = to_ns(load.time);
  for (std::size_t i = first; i < arrivals.size(); ++i) {
    const std::int64_t ending = ledger->ending(i);
    if (ending == RequestLedger::failed) {
      ++result.failed;
    } else if (ending == RequestLedger::pending) {
      ++result.unfinished;
      result.sorted_ns.push_back(forever);
      result.unfinished_ns.push_back(std::max(since_origin(gave_up_at - arrivals[i]), 0.0));
    } else {
      ++result.completed;
      result.sorted_ns.push_back(since_origin(ending - arrivals[i]));
      busy_ns = std::max(busy_ns, since_origin(ending) - to_ns(load.warm_up));
    }
  }
  result.offered_per_second = static_cast<double>(arrivals.size() - first) * 1e9 / to_ns(load.time);
  result.completed_per_second = static_cast<double>(result.completed) * 1e9 / busy_ns;
  lags.resize(std::max(started, first));
  lags.erase(lags.begin(), lags.begin() + static_cast<std::ptrdiff_t>(first));
  std::ranges::sort(lags);
  result.start_lag_p99_ns = nearest_rank(lags, 99);
  add_percentiles_and_notes(result);
  return result;
}

}  // namespace bulkhead::detail

namespace bulkhead::bench {

void Request::done() const noexcept {
  if (ledger_) ledger_->end(index_, true);
}

void Request::fail() const noexcept {
  if (ledger_) ledger_->end(index_, false);
}

double Latency::percentile_ns(double percent) const {
  if (!(percent >= 0 && percent <= 100)) throw UsageError("a percentile lies from 0 to 100");
  return detail::nearest_rank(sorted_ns, percent);
}

double Latency::lower_bound_ns(double percent) const {
  Latency censored{.sorted_ns = unfinished_ns};
  std::ranges::copy_if(sorted_ns, std::back_inserter(censored.sorted_ns),
                       [](double ns) { return std::isfinite(ns); });
  std::ranges::sort(censored.sorted_ns);
  return censored.percentile_ns(percent);
}

Latency measure_latency(const Service& service, const Load& load) {
  return detail::run_open_loop(std::make_shared<detail::SteadyLoadClock>(), service, load);
}

}  // namespace bulkhead::bench
