#pragma once

#include <array>
#include <vector>

#include "downstream.hpp"

namespace backend {

struct Recommendation {
  std::vector<Scored> items{};
  std::array<bh::Status, lane_names.size()> lanes{};
  bool is_default = false;
};

/// Gathers candidates from three lanes and ranks them. A lane that fails or is late is left out.
class Recommender {
 public:
  /// Writes the data file, so call it outside the runtime.
  Recommender(const Settings& settings, bh::Runtime& runtime, const bh::Address& downstream,
              const Faults& faults, Log& log);

  /// Always gives one, by the deadline.
  bh::Task<Recommendation> recommend(User user);

 private:
  bh::Task<> gather_and_rank(User user, Recommendation& outcome);
  bh::Task<bh::Result<Candidates>> guarded(Lane lane, milliseconds timeout,
                                           bh::Task<Candidates> call);
  bh::Task<Candidates> read_history(User user) const;
  bh::Task<Candidates> call_legacy_library(User user) const;

  const Settings& settings_;
  const Faults& faults_;
  Log& log_;
  bh::CpuPool& cpu_;
  bh::BlockingPool& legacy_;
  const bh::File history_;
  DownstreamClient downstream_;
  std::array<bh::CircuitBreaker, lane_names.size()> breakers_;
  const Model model_;
  const std::vector<Scored> default_;
};

}  // namespace backend
