#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bulkhead/bench/body.hpp"
#include "bulkhead/duration.hpp"

namespace bulkhead::detail {
class RequestLedger;
}

namespace bulkhead::bench {

/// The gaps between requests are random, or all alike.
enum class Arrivals { poisson, even };

/// Requests arrive on a schedule that takes no notice of how the system is coping.
struct Load {
  double rate = 1000;  ///< Requests a second.
  Duration time = std::chrono::seconds(1);
  Duration warm_up = std::chrono::milliseconds(100);  ///< Under the same load, and not reported.
  Duration drain = std::chrono::seconds(5);  ///< How long after `time` a request may still end.
  Arrivals arrivals = Arrivals::poisson;
  std::uint64_t seed = 1;
};

/// A request in flight. Copy it to any thread and end it there; the first ending counts.
/// It is safe to end one after the measurement is over.
class Request {
 public:
  /// The system has served it.
  void done() const noexcept;
  /// The system refused or failed it. It is counted, and left out of the percentiles.
  void fail() const noexcept;
  /// Counts from 0, through the warm-up.
  std::size_t index() const noexcept { return index_; }

 private:
  friend detail::RequestLedger;
  Request(std::shared_ptr<detail::RequestLedger> ledger, std::size_t index)
      : ledger_(std::move(ledger)), index_(index) {}

  std::shared_ptr<detail::RequestLedger> ledger_;
  std::size_t index_;
};

/// A callable that takes a `Request` and sees that it is ended, or one that takes nothing and
/// has served the request when it returns.
class Service {
 public:
  template <std::invocable<Request> F>
  Service(F start)
      : start_([start = std::make_shared<F>(std::move(start))](Request request) {
          (*start)(std::move(request));
        }) {}

  template <std::invocable F>
    requires(!std::invocable<F, Request>)
  Service(F serve)
      : Service([serve = std::move(serve)](const Request& request) mutable {
          detail::call_and_keep(serve);
          request.done();
        }) {}

  /// For the harness: hands one request to the callable.
  void start(Request request) const { start_(std::move(request)); }

 private:
  std::function<void(Request)> start_;
};

/// Times run from when a request should have started, so a stall counts against every request
/// that it held up. An unfinished request ranks as infinitely slow.
struct Latency {
  std::string name{};
  double p50_ns = 0, p90_ns = 0, p99_ns = 0, p999_ns = 0, max_ns = 0;
  std::size_t completed = 0, failed = 0, unfinished = 0;
  double offered_per_second = 0, completed_per_second = 0;
  double start_lag_p99_ns = 0;  ///< How late requests were handed to the service.
  std::vector<double> sorted_ns{};
  std::vector<std::string> notes{};
  std::vector<double> unfinished_ns{};  ///< How long each unfinished request had waited.

  /// By nearest rank, for `percent` from 0 to 100. Infinite if every request failed. Throws
  /// `UsageError` for any other `percent`.
  double percentile_ns(double percent) const;
  /// The least that the percentile can be: as if each unfinished request had ended when the run
  /// did. Throws as `percentile_ns` does.
  double lower_bound_ns(double percent) const;
};

/// Starts requests from the calling thread, which is not pinned and spins before each arrival.
/// Returns once they have ended or `drain` has passed. Throws `UsageError` for a bad `load`.
Latency measure_latency(const Service& service, const Load& load = {});

/// A table for a terminal.
std::ostream& operator<<(std::ostream& out, const Latency& latency);

}  // namespace bulkhead::bench
