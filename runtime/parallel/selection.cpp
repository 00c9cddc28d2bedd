#include "bulkhead/detail/parallel/selection.hpp"

#include <numeric>

#include "runtime/topology/layout.hpp"

namespace bulkhead::detail {

Selection::Selection(std::size_t length)
    : length_(length),
      width_(std::clamp<std::size_t>(length / (16 * pool_size()), 1, 64)),
      word_count_(divide_up(length, width_)),
      block_words_(std::clamp<std::size_t>(word_count_ / (16 * pool_size()), 1, 8)),
      words_(std::make_unique_for_overwrite<std::uint64_t[]>(word_count_)) {}

std::vector<std::size_t> Selection::ranks_of_blocks() const {
  std::vector<std::size_t> ranks(divide_up(word_count_, block_words_) + 1);
  const auto count = [&](std::size_t begin, std::size_t end) {
    for (std::size_t block = begin; block != end; ++block) {
      std::size_t chosen = 0;
      for (std::size_t word = first_word(block); word != first_word(block + 1); ++word) {
        chosen += static_cast<std::size_t>(std::popcount(words_[word]));
      }
      ranks[block + 1] = chosen;
    }
  };
  for_chunks("parallel_copy_if", ranks.size() - 1, BodyKind::by_item, {}, count);
  std::partial_sum(ranks.begin(), ranks.end(), ranks.begin());
  return ranks;
}

}  // namespace bulkhead::detail
