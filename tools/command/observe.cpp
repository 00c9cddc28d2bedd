#include "tools/command/observe.hpp"

#include <algorithm>
#include <iterator>
#include <random>
#include <thread>

#include "tools/admin/sampling.hpp"
#include "tools/command/failure.hpp"

namespace bulkhead::detail::command {
namespace {

constexpr int watch_rounds = 40;
/// A dump costs the process time for each job, so the next one is a round later for each so many.
constexpr std::size_t jobs_dumped_per_round = 5000;

void add_samples(Observation& seen, const Client& client, Seconds length) {
  const auto ms = std::clamp<std::int64_t>(
      std::chrono::floor<std::chrono::milliseconds>(length).count(), 1, admin::longest_sampling_ms);
  admin::SampleRuns runs;
  try {
    admin::decode(client.get("/samples", {{"ms", std::to_string(ms)}}), runs);
  } catch (const Failure& failure) {
    if (failure.code != Exit::refused) throw;  // A program of an earlier release has none.
  }
  std::ranges::move(runs.pools, std::back_inserter(seen.runs));
}

}  // namespace

Observation observe(const Client& client, Seconds length) {
  using Clock = std::chrono::steady_clock;
  Observation seen;
  seen.before = client.snapshot();
  const Clock::time_point start = Clock::now();
  // Rounds are of uneven length, so that the dumps do not fall into step with periodic work.
  std::minstd_rand random(std::random_device{}());
  std::uniform_real_distribution jitter(-0.4, 0.4);
  int next_dump = 0;
  for (int round = 0; round < watch_rounds; ++round) {
    if (round == next_dump) {
      admin::Listing listing;
      admin::decode(client.get("/dump", {{"jobs", "50"}}), listing);
      next_dump += 1 + static_cast<int>(listing.jobs_left_out / jobs_dumped_per_round);
      seen.dumps.push_back(std::move(listing.dump));
    }
    const double progress = round + 1 + (round + 1 < watch_rounds ? jitter(random) : 0);
    const auto end = start + length * progress / watch_rounds;
    add_samples(seen, client, end - Clock::now());
    std::this_thread::sleep_until(end);
  }
  seen.after = client.snapshot();
  return seen;
}

}  // namespace bulkhead::detail::command
