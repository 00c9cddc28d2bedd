#pragma once

#include <sched.h>

#include <algorithm>
#include <climits>
#include <cstddef>
#include <vector>

#include "bulkhead/detail/base/assert.hpp"

namespace bulkhead::detail {

/// CPU or node numbers in the form that system calls take, without cpu_set_t's limit of 1,024.
class IdMask {
 public:
  /// Empty, with room for any mask that the kernel may write: its largest NR_CPUS.
  IdMask() : words_(8192 / word_bits) {}

  explicit IdMask(const std::vector<int>& ids) : IdMask() {
    for (const std::size_t id : ids) {
      if (id >= bits()) words_.resize(id / word_bits + 1);
      words_[id / word_bits] |= 1UL << (id % word_bits);
    }
  }

  /// Leaves `id` alone in the mask, which must have room for it.
  void assign(std::size_t id) noexcept {
    BULKHEAD_ASSERT(id < bits());
    std::ranges::fill(words_, 0);
    words_[id / word_bits] = 1UL << (id % word_bits);
  }

  bool contains(std::size_t id) const {
    return id < bits() && (words_[id / word_bits] >> (id % word_bits) & 1) != 0;
  }

  std::size_t bits() const { return words_.size() * word_bits; }
  std::size_t bytes() const { return bits() / CHAR_BIT; }
  unsigned long* words() { return words_.data(); }
  cpu_set_t* cpu_set() { return reinterpret_cast<cpu_set_t*>(words_.data()); }

 private:
  static constexpr std::size_t word_bits = sizeof(unsigned long) * CHAR_BIT;
  std::vector<unsigned long> words_;
};

}  // namespace bulkhead::detail
