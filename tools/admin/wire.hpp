#pragma once

// What the endpoint and the command say to each other, as JSON. Users' text is `escaped` on the way
// out and stays so. A reader skips what it does not know and leaves what is missing as it was, so
// the two may be of different versions.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/detail/observation/pool_sampler.hpp"
#include "bulkhead/dump.hpp"
#include "bulkhead/metrics.hpp"
#include "bulkhead/profile.hpp"
#include "bulkhead/settings.hpp"

namespace bulkhead::detail::admin {

/// Of the cgroup with the tightest CPU quota.
struct Throttling {
  double quota = 0;  ///< In CPUs.
  std::uint64_t periods = 0;
  std::uint64_t throttled_periods = 0;
};

struct PoolSettings {
  std::string pool;
  std::vector<Setting> settings;
};

struct Snapshot {
  int pid = 0;
  std::string program;
  std::size_t cpus = 1;  ///< That the process may use.
  std::optional<Throttling> throttling;
  Metrics metrics;
  std::vector<PoolSettings> settings;
};

/// A dump, perhaps without its younger jobs.
struct Listing {
  Dump dump;
  std::size_t jobs_left_out = 0;
};

struct Changes {
  std::vector<Change> changes;
};

/// One compute pool, sampled every few milliseconds for a while.
struct SampleRun {
  std::string pool;
  std::size_t cpus = 1;  ///< That its workers may use between them.
  std::vector<PoolSample> samples;
  /// Of those CPUs since the boot, at the last sample. Null if the kernel does not say.
  std::optional<std::chrono::nanoseconds> cpus_idle_time{};
};

struct SampleRuns {
  std::vector<SampleRun> pools;
};

std::string encode(const Snapshot& snapshot);
std::string encode(const Listing& listing);
std::string encode(const Profile& profile);
std::string encode(const Changes& changes);
std::string encode(const SampleRuns& runs);

void decode(std::string_view json, Snapshot& snapshot);
void decode(std::string_view json, Listing& listing);
void decode(std::string_view json, Profile& profile);
void decode(std::string_view json, Changes& changes);
void decode(std::string_view json, SampleRuns& runs);

}  // namespace bulkhead::detail::admin
