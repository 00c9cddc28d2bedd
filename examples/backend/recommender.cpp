#include "recommender.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace backend {
namespace {

constexpr User users_on_file = 4096;

/// A record of `Candidates` for each user. The file has no name by the time it is filled, so
/// nothing is left behind.
bh::File generate_history(bh::Runtime& runtime) {
  std::vector<Candidates> records(users_on_file);
  for (User user = 0; user < users_on_file; ++user) {
    records[user] = invent_candidates(user, file_lane);
  }
  const std::string path = std::filesystem::temp_directory_path() /
                           ("bulkhead-backend-" + std::to_string(getpid()) + '-' +
                            std::to_string(runtime.now().time_since_epoch().count()));
  auto write = [&]() -> bh::Task<bh::File> {
    bh::File file = co_await runtime.io().open(path, {.exclusive = true, .permissions = 0600});
    co_await runtime.io().unlink(path);
    co_await file.write(std::as_bytes(std::span(records)), 0);
    co_return file;
  };
  return runtime.run(write, {.name = "generate data"});
}

bh::CircuitBreaker breaker_for(Lane lane, const Settings& settings) {
  return bh::CircuitBreaker(
      {.name = lane_names[lane], .failures = 20, .cool_down = settings.cool_down});
}

}  // namespace

Recommender::Recommender(const Settings& settings, bh::Runtime& runtime,
                         const bh::Address& downstream, const Faults& faults, Log& log)
    : settings_(settings),
      faults_(faults),
      log_(log),
      cpu_(runtime.cpu()),
      legacy_(runtime.blocking()),
      history_(generate_history(runtime)),
      downstream_(runtime.io(), downstream),
      breakers_{breaker_for(file_lane, settings), breaker_for(downstream_lane, settings),
                breaker_for(blocking_lane, settings)},
      default_(runtime.run([this] { return model_.rank(0, invent_candidates(0, file_lane)); },
                           {.name = "rank default"})) {}

bh::Task<Recommendation> Recommender::recommend(User user) {
  Recommendation outcome;
  outcome.lanes.fill(bh::Status::rejected);
  // A job of its own, so that dumps, traces and metrics show each request.
  const bh::JobOptions options{.name = "recommend", .timeout = settings_.deadline};
  const bh::Result<void> result =
      co_await bh::as_result(bh::on(cpu_, gather_and_rank(user, outcome), options));
  if (!result) log_.problem("the default was served: " + result.message());
  outcome.is_default = outcome.items.empty();
  if (outcome.is_default) outcome.items = default_;
  co_return outcome;
}

bh::Task<> Recommender::gather_and_rank(User user, Recommendation& outcome) {
  const auto lanes = co_await bh::when_all(
      guarded(file_lane, settings_.file_timeout, read_history(user)),
      guarded(downstream_lane, settings_.downstream_timeout, downstream_.fetch(user)),
      guarded(blocking_lane, settings_.blocking_timeout, call_legacy_library(user)));

  std::vector<Item> items;
  bh::Status* status = outcome.lanes.data();
  for (const auto* lane : {&std::get<0>(lanes), &std::get<1>(lanes), &std::get<2>(lanes)}) {
    *status++ = lane->status();
    if (lane->ok()) items.insert(items.end(), lane->value().begin(), lane->value().end());
  }
  log_.detail("ranking " + std::to_string(items.size()) + " candidates");
  outcome.items = model_.rank(user, items);
}

bh::Task<bh::Result<Candidates>> Recommender::guarded(Lane lane, milliseconds timeout,
                                                      bh::Task<Candidates> call) {
  // The last fifth of the request's time is kept for ranking what the other lanes gave.
  const bh::TimePoint limit =
      std::min(bh::this_task::now() + timeout, bh::this_task::deadline() - settings_.deadline / 5);
  bh::Result<Candidates> result =
      co_await bh::as_result(breakers_[lane].call(bh::with_deadline(limit, std::move(call))));
  if (!result) {
    log_.problem(std::string("lane ") + lane_names[lane] + " was left out: " + result.message());
  }
  co_return result;
}

/// A job of its own, because a stopped read ends only when the kernel lets go of its buffer, and a
/// stalled disk must not hold the request.
bh::Task<Candidates> Recommender::read_history(User user) const {
  auto read = [this, user]() -> bh::Task<Candidates> {
    co_await faults_.suspend(file_lane);
    Candidates record;
    const std::size_t got = co_await history_.read(std::as_writable_bytes(std::span(record)),
                                                   user % users_on_file * sizeof record);
    if (got < sizeof record) throw std::runtime_error("the data file is too short");
    co_return record;
  };
  bh::Future<Candidates> answer = cpu_.submit(read, {.name = "read history"});
  co_return co_await std::move(answer);
}

/// `submit`, not `on`: if the call hangs, the request goes on without it. So the call must not use
/// anything of the request's.
bh::Task<Candidates> Recommender::call_legacy_library(User user) const {
  auto call = [user, &faults = faults_, &log = log_] {
    log.detail("the blocking call began");
    faults.block(blocking_lane);
    return invent_candidates(user, blocking_lane);
  };
  bh::Future<Candidates> answer = legacy_.submit(call, {.name = "legacy lookup"});
  co_return co_await std::move(answer);
}

}  // namespace backend
