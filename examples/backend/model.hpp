#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace backend {

using User = std::uint64_t;
using Item = std::uint16_t;
/// What a lane gives.
using Candidates = std::array<Item, 200>;

/// Made-up data: the same for the same arguments.
Candidates invent_candidates(User user, unsigned source);

struct Scored {
  Item item;
  float score;
};

/// A small neural network with made-up weights.
class Model {
 public:
  Model();

  /// The best ten of `items`, the best first. Scores them in parallel, so call it inside a job.
  std::vector<Scored> rank(User user, std::span<const Item> items) const;

 private:
  static constexpr std::size_t features = 32;
  static constexpr std::size_t neurons = 64;
  using Embedding = std::array<float, features>;

  float score(const Embedding& user, const Embedding& item) const;

  std::vector<Embedding> items_;
  std::array<std::array<float, neurons>, features> hidden_;
  std::array<float, neurons> output_;
};

}  // namespace backend
