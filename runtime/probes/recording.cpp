#include "runtime/probes/recording.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <tuple>

namespace bulkhead::detail {
namespace {

/// Each path has room for every region, and is copied at every fork.
constexpr std::size_t most_regions = 100;

}  // namespace

Strand* Recording::strand_of(int thread, clockid_t cpu_clock) noexcept try {
  const std::lock_guard locked(lock_);
  return has_ended_ ? nullptr : &strands_.try_emplace(thread, *this, cpu_clock).first->second;
} catch (const std::bad_alloc&) {
  has_lacked_memory.store(true, relaxed);
  return nullptr;
}

std::size_t Recording::number_of(std::string_view region) {
  const std::lock_guard locked(lock_);
  if (const auto known = regions_.find(region); known != regions_.end()) return known->second;
  if (regions_.size() > most_regions) region = "(other regions)";
  return regions_.try_emplace(std::string(region), regions_.size()).first->second;
}

Profile Recording::finish() {
  {
    const std::lock_guard locked(lock_);
    has_ended_ = true;
  }
  Profile profile;
  Path longest;
  std::array<std::chrono::nanoseconds, most_regions + 2> work{};
  for (auto& [thread, strand] : strands_) {
    try {
      const Strand::Totals totals = strand.finish();
      longest.merge(totals.longest);
      std::ranges::transform(totals.work, work, work.begin(), std::plus());
      profile.strands += totals.strands;
    } catch (const std::bad_alloc&) {
      has_lacked_memory.store(true, relaxed);  // The other threads must still be let go.
    }
  }
  points.clear();  // A thread that stays idle keeps the rest.
  if (has_lacked_memory.load(relaxed)) throw std::bad_alloc();

  profile.span = longest.length();
  for (const auto& [name, number] : regions_) {
    if (work[number].count() == 0) continue;
    const Path::Share share = longest.share(number);
    profile.regions.push_back({{work[number], share.longest}, name, share.on_path});
    profile.work += work[number];
  }
  std::ranges::sort(profile.regions, std::greater(), [](const RegionProfile& region) {
    return std::tie(region.on_critical_path, region.work, region.name);
  });
  return profile;
}

}  // namespace bulkhead::detail
