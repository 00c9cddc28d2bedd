#include <array>
#include <span>
#include <string>
#include <vector>

#include "tests/stress/scenarios.hpp"

namespace stress {
namespace {

enum Site : unsigned char { compute, first_blocking, second_blocking, third_blocking, site_count };

/// How a job calls the next. The last two block its thread.
enum class Call : unsigned char { on, awaited_future, admit, run, get };

/// What a call's future is of. The last three start the job twice.
enum class Source : unsigned char { submit, then, timeout, combine, any, batch, count };

/// What a coroutine puts around its call. The last two make it twice.
enum class Around : unsigned char { nothing, yield, shield, when_all, task_group, count };

struct Hop {
  bool blocks() const { return call >= Call::run; }

  Site to;
  Call call;
  Source source;
  Around around;
  bh::Duration timeout = bh::Duration::never();
};

using Route = std::vector<Hop>;

/// Mostly the first, or a route would fan out too far.
template <class Choice>
Choice mostly_plain(Random& random) {
  return static_cast<Choice>(random() % 3 != 0 ? 0 : random() % static_cast<int>(Choice::count));
}

Route random_route(Random& random, unsigned sites, bool has_deadlines) {
  Route route;
  Site at = compute;
  for (const std::size_t length = 2 + random() % 13; route.size() < length;) {
    Hop hop{static_cast<Site>(random() % sites),
            static_cast<Call>(random() % (at == compute ? 3 : 5)), mostly_plain<Source>(random),
            mostly_plain<Around>(random)};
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
      : pools_{&runtime.cpu(), &runtime.blocking("first"), &runtime.blocking("second"),
               &runtime.blocking("third")} {}

  const std::array<bh::Pool*, site_count>& pools() const { return pools_; }

  bh::Task<Value> await_hops(Hops hops) const {
    if (hops.empty()) co_return 0;
    const std::string_view home = bh::this_task::pool_name();
    const Around around = hops[0].around;
    Value made = 0;
    if (around == Around::shield) {
      made = co_await bh::shield(bh::Duration::never(), await_call(hops));
    } else if (around == Around::when_all) {
      made = std::get<0>(co_await bh::when_all(await_call(hops), await_call(hops)));
    } else if (around == Around::task_group) {
      const auto body = [&](bh::TaskGroup& group) -> bh::Task<Value> {
        co_await group.spawn(await_call(hops));
        co_return co_await await_call(hops);
      };
      made = co_await bh::with_task_group(body);
    } else {
      if (around == Around::yield) co_await bh::yield();
      made = co_await await_call(hops);
    }
    require(bh::this_task::pool_name() == home, "a coroutine went on outside its pool");
    co_return made + 1;
  }

 private:
  static bh::Task<Value> await_admitted(bh::Task<bh::Future<Value>> admission) {
    bh::Future<Value> future = co_await std::move(admission);
    co_return co_await std::move(future);
  }

  bh::Task<Value> await_call(Hops hops) const {
    if (hops[0].call == Call::awaited_future) co_return co_await future_of(hops);
    bh::Task<Value> call = with_job(hops, [&](bh::Pool& pool, auto work, bh::JobOptions options) {
      if (hops[0].call == Call::admit) return await_admitted(pool.admit(std::move(work), options));
      return bh::on(pool, std::move(work), std::move(options));
    });
    co_return co_await std::move(call);
  }

  Value block_on_hops(Hops hops) const {
    if (hops[0].call != Call::run) return 1 + future_of(hops).get();
    return 1 + with_job(hops, [](bh::Pool& pool, auto work, const bh::JobOptions& options) {
             return pool.run(std::move(work), options);
           });
  }

  bh::Future<Value> future_of(Hops hops) const {
    return with_job(hops, [&](bh::Pool& pool, auto work, const bh::JobOptions& options) {
      const auto submit = [&] { return pool.submit(work, options); };
      switch (hops[0].source) {
        case Source::then:
          return pools_[hops.size() % site_count]->submit([] {}).then(pool, work, options);
        case Source::timeout:
          return pool.submit(work).timeout(options.timeout);
        case Source::combine:
          return submit().combine(submit(), [](Value first, Value) { return first; });
        case Source::any:
          return bh::any(submit(), submit());
        case Source::batch:
          return bh::submit_batch(pool, std::vector{work, work}, {.timeout = options.timeout})
              .then([](const std::vector<bh::Result<Value>>& all) { return all[1].value(); });
        default:
          return submit();
      }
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
  const unsigned sites = site_count - random() % 2;
  for (Route& route : routes) route = random_route(random, sites, has_deadlines);

  bh::Config config;
  config.cpu = {{.workers = 1 + random() % 3}};
  config.io = {};
  config.blocking.clear();
  for (const char* name : {"first", "second", "third"}) {
    config.blocking.push_back({.name = name, .max_threads = 1 + random() % 3});
    config.blocking.back().capacity = one_of<std::size_t>(random, {0, 2, 65536, 65536});
  }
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
