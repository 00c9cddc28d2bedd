#include "model.hpp"

#include <algorithm>
#include <bulkhead/parallel.hpp>
#include <random>
#include <span>

namespace backend {
namespace {

constexpr std::size_t catalogue_size = 8192;

std::minstd_rand generator_for(std::uint64_t seed) {
  return std::minstd_rand(seed * 0x9e3779b97f4a7c15 >> 33);
}

void fill_randomly(std::span<float> values, std::minstd_rand& random) {
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
}

}  // namespace

Candidates invent_candidates(User user, unsigned source) {
  std::minstd_rand random = generator_for(4 * user + source);
  Candidates candidates;
  for (Item& item : candidates) item = static_cast<Item>(random() % catalogue_size);
  return candidates;
}

Model::Model() : items_(catalogue_size) {
  std::minstd_rand random = generator_for(1);
  for (Embedding& item : items_) fill_randomly(item, random);
  for (auto& weights : hidden_) fill_randomly(weights, random);
  fill_randomly(output_, random);
}

float Model::score(const Embedding& user, const Embedding& item) const {
  std::array<float, neurons> sums{};
  for (std::size_t feature = 0; feature < features; ++feature) {
    const float input = user[feature] * item[feature];
    float* sum = sums.data();
    for (const float weight : hidden_[feature]) *sum++ += input * weight;
  }
  float total = 0;
  for (std::size_t i = 0; i < neurons; ++i) total += std::max(sums[i], 0.0F) * output_[i];
  return total;
}

std::vector<Scored> Model::rank(User user, std::span<const Item> items) const {
  std::minstd_rand random = generator_for(user);
  Embedding taste;
  fill_randomly(taste, random);

  // Lanes may name the same item, or one that the catalogue does not have.
  std::vector<bool> seen(items_.size());
  std::vector<Scored> scored;
  scored.reserve(items.size());
  for (const Item item : items) {
    if (item >= seen.size() || seen[item]) continue;
    seen[item] = true;
    scored.push_back({item, 0});
  }
  bulkhead::parallel_for(0, scored.size(), [&](std::size_t i) {
    scored[i].score = score(taste, items_[scored[i].item]);
  });

  std::vector<Scored> best(std::min<std::size_t>(10, scored.size()));
  std::ranges::partial_sort_copy(scored, best, std::greater(), &Scored::score, &Scored::score);
  return best;
}

}  // namespace backend
