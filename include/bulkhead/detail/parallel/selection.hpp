#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "bulkhead/detail/parallel/loop.hpp"

namespace bulkhead::detail {

/// Some of the indices below a length, as bits in words. Short ranges use fewer bits of each word
/// and fewer words in each block, so that there are always enough of both to share.
class Selection {
 public:
  explicit Selection(std::size_t length);

  /// Asks `is_chosen(index)` once of each.
  template <class IsChosen>
  void choose(IsChosen is_chosen) {
    const auto chunk = [this, is_chosen](std::size_t begin, std::size_t end) {
      const IsChosen test = is_chosen;
      for (std::size_t word = begin; word != end; ++word) {
        const std::size_t first = word * width_, count = std::min(width_, length_ - first);
        // As bytes first, since that loop vectorises.
        alignas(std::uint64_t) unsigned char answers[64]{};
        for (std::size_t i = 0; i != count; ++i) answers[i] = test(first + i);
        words_[word] = packed(answers);
      }
    };
    const LoopOptions options{.max_grain = longest_chunk_by_item / width_};
    for_chunks("parallel_copy_if", word_count_, BodyKind::by_item, options, chunk);
  }

  /// Calls `visit(index, rank)` for each chosen index, where `rank` counts those before it. Gives
  /// how many there are.
  template <class Visit>
  std::size_t visit(Visit visit) const {
    const std::vector<std::size_t> ranks = ranks_of_blocks();
    const auto chunk = [this, &ranks, visit](std::size_t begin, std::size_t end) {
      std::size_t rank = ranks[begin];
      for (std::size_t word = first_word(begin), last = first_word(end); word != last; ++word) {
        this_thread.scope->throw_if_stopped();
        for (std::uint64_t bits = words_[word]; bits != 0; bits &= bits - 1) {
          visit(word * width_ + static_cast<std::size_t>(std::countr_zero(bits)), rank++);
        }
      }
    };
    for_chunks("parallel_copy_if", ranks.size() - 1, BodyKind::by_item, {}, chunk);
    return ranks.back();
  }

 private:
  /// Bit i is byte i, which is 0 or 1.
  static std::uint64_t packed(const unsigned char (&bytes)[64]) noexcept {
    static_assert(std::endian::native == std::endian::little);
    std::uint64_t bits = 0;
    for (std::size_t i = 0; i < 64; i += 8) {
      std::uint64_t eight = 0;
      std::memcpy(&eight, bytes + i, sizeof eight);
      bits |= (eight * 0x0102040810204080 >> 56) << i;  // Gathers them in the top byte.
    }
    return bits;
  }

  std::size_t first_word(std::size_t block) const noexcept {
    return std::min(block * block_words_, word_count_);
  }

  /// How many are chosen before each block, and last in all.
  std::vector<std::size_t> ranks_of_blocks() const;

  std::size_t length_;
  std::size_t width_;
  std::size_t word_count_;
  std::size_t block_words_;
  std::unique_ptr<std::uint64_t[]> words_;
};

}  // namespace bulkhead::detail
