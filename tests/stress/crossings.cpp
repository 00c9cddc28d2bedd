#include <array>
#include <span>
#include <string>
#include <vector>

#include "tests/stress/scenarios.hpp"

namespace stress {
namespace {

enum Site : unsigned char { compute, first_blocking, second_blocking, site_count };

/// How a job calls the next. The last two block its thread.
enum class Call : unsigned char { on, awaited_submit, run, get };

struct Hop {
  bool blocks() const { return call >= Call::run; }

  Site to;
  Call call;
  bool yields_first = false;  ///< If its caller is a coroutine.
  bool is_doubled = false;    ///< Made twice at once, unless it is a `run`.
  bh::Duration timeout = bh::Duration::never();
};

using Route = std::vector<Hop>;

Route random_route(Random& random, bool has_deadlines) {
  Route route;
  Site at = compute;
  for (const std::size_t length = 2 + random() % 13; route.size() < length;) {
    Hop hop{static_cast<Site>(random() % site_count),
            static_cast<Call>(random() % (at == compute ? 2 : 4)), random() % 4 == 0,
            random() % 8 == 0};
    if (has_deadlines && route.empty()) {
      hop.timeout = std::chrono::microseconds(random() % 20'000);
    } else if (has_deadlines && random() % 4 == 0) {
      hop.timeout = std::chrono::microseconds(random() % 1000);
    }
    route.push_back(hop);
    at = hop.to;
  }
  return route;
}

/// Follows routes. Each call gives the number of hops that were made.
class Traveller {
  using Hops = std::span<const Hop>;

 public:
  explicit Traveller(bh::Runtime& runtime)
      : pools_{&runtime.cpu(), &runtime.blocking("first"), &runtime.blocking("second")} {}

  const std::array<bh::Pool*, site_count>& pools() const { return pools_; }

  bh::Task<Value> await_hops(Hops hops) const {
    if (hops.empty()) co_return 0;
    if (hops[0].yields_first) co_await bh::yield();
    const std::string_view home = bh::this_task::pool_name();
    const auto start = [&](bh::Pool& pool, auto work, bh::JobOptions options) {
      if (hops[0].call == Call::on) return bh::on(pool, std::move(work), std::move(options));
      return await_future(pool.submit(std::move(work), options));
    };
    std::vector<bh::Task<Value>> calls(hops[0].is_doubled ? 2 : 1);
    for (bh::Task<Value>& call : calls) call = with_job(hops, start);
    Value made = 0;
    if (hops[0].is_doubled) {
      made = (co_await bh::when_all(std::move(calls))).back();
    } else {
      made = co_await std::move(calls[0]);
    }
    require(bh::this_task::pool_name() == home, "a coroutine went on outside its pool");
    co_return made + 1;
  }

 private:
  static bh::Task<Value> await_future(bh::Future<Value> future) {
    co_return co_await std::move(future);
  }

  Value block_on_hops(Hops hops) const {
    return 1 + with_job(hops, [&](bh::Pool& pool, auto work, const bh::JobOptions& options) {
             if (hops[0].call == Call::run) return pool.run(std::move(work), options);
             bh::Future<Value> future = pool.submit(work, options);
             if (!hops[0].is_doubled) return future.get();
             const auto either = [](Value first, Value) { return first; };
             return future.combine(pool.submit(work, options), either).get();
           });
  }

  /// Calls `start` with the job of the first hop, which makes the others.
  template <class Start>
  auto with_job(Hops hops, Start start) const
      -> std::invoke_result_t<Start&, bh::Pool&, Value (*)(), bh::JobOptions> {
    bh::Pool& pool = *pools_[hops[0].to];
    const bh::JobOptions options{.timeout = hops[0].timeout};
    const Hops rest = hops.subspan(1);
    if (rest.empty() || !rest[0].blocks()) {
      return start(pool, [this, rest] { return await_hops(rest); }, options);
    }
    return start(pool, [this, rest] { return block_on_hops(rest); }, options);
  }

  std::array<bh::Pool*, site_count> pools_;
};

void travel(bh::Runtime& runtime, const Traveller& traveller, const std::vector<Route>& routes,
            bool has_deadlines) {
  std::vector<bh::Future<Value>> futures;
  futures.reserve(routes.size());
  for (const Route& route : routes) {
    futures.push_back(runtime.cpu().submit(traveller.await_hops(route)));
  }
  for (std::size_t i = 0; i < routes.size(); ++i) {
    const bh::Result<Value> result = outcome_of(runtime, futures[i]);
    if (result) {
      require(result.value() == routes[i].size(), "a route was cut short");
    } else {
      require(has_deadlines && bh::detail::status_of(result.error()) != bh::Status::failed,
              "a route failed: " + result.message());
    }
  }
}

void play_routes(Random& random, bool has_deadlines) {
  std::vector<Route> routes(1 + random() % 32);
  for (Route& route : routes) route = random_route(random, has_deadlines);

  bh::Config config;
  config.cpu = {{.workers = 1 + random() % 3}};
  config.io = {};
  config.blocking = {{.name = "first", .max_threads = 1 + random() % 3},
                     {.name = "second", .max_threads = 1 + random() % 3}};
  config.log = [](std::string_view) {};
  config.on_error = [has_deadlines](const bh::ErrorReport& report) {
    // A job that was given up on may hear of its callee's deadline afterwards.
    require(has_deadlines && bh::detail::status_of(report.error) != bh::Status::failed,
            "a call failed unobserved: " + bh::message_of(report.error));
  };
  std::optional<Traveller> traveller;  // Jobs that were given up on use it until the runtime ends.
  bh::Runtime runtime(config);
  traveller.emplace(runtime);

  // Interleavings matter more than routes here, and a new runtime costs more than a wave.
  for (int wave = 0; wave < 8; ++wave) travel(runtime, *traveller, routes, has_deadlines);
  for (bh::Pool* pool : traveller->pools()) {
    auto probe = pool->submit([] {});
    require(outcome_of(runtime, probe).ok(), "a pool no longer works");
  }
}

}  // namespace

void play_crossings(Random& random) { play_routes(random, false); }
void play_timed_crossings(Random& random) { play_routes(random, true); }

}  // namespace stress
