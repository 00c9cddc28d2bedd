#pragma once

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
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

  static IdMask of_this_thread() {
    IdMask mask;
    mask.add_cpus_of(0);
    return mask;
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

  /// Adds the CPUs on which `thread` may run, if the kernel tells.
  void add_cpus_of(int thread) {
    IdMask more;
    sched_getaffinity(thread, more.bytes(), more.cpu_set());
    for (std::size_t i = 0; i < more.words_.size(); ++i) words_[i] |= more.words_[i];
  }

  /// Makes these the CPUs of `thread`, unless that is denied.
  void give_to(int thread) noexcept { sched_setaffinity(thread, bytes(), cpu_set()); }

  /// The id, if there is just one, and else -1.
  int only_id() const noexcept {
    int found = -1;
    for (std::size_t i = 0; i < words_.size(); ++i) {
      if (words_[i] == 0) continue;
      if (found >= 0 || !std::has_single_bit(words_[i])) return -1;
      found = static_cast<int>(i * word_bits) + std::countr_zero(words_[i]);
    }
    return found;
  }

  std::size_t bits() const { return words_.size() * word_bits; }
  std::size_t bytes() const { return bits() / CHAR_BIT; }
  unsigned long* words() { return words_.data(); }
  cpu_set_t* cpu_set() { return reinterpret_cast<cpu_set_t*>(words_.data()); }

  friend bool operator==(const IdMask&, const IdMask&) = default;

 private:
  static constexpr std::size_t word_bits = sizeof(unsigned long) * CHAR_BIT;
  std::vector<unsigned long> words_;
};

/// Linux keeps a mask only for each thread. The process's is taken to be that of its main thread
/// together with that of `witness`, so that pinning one of the two confines nothing else.
inline IdMask process_cpus(int witness) {
  IdMask mask;
  mask.add_cpus_of(getpid());
  mask.add_cpus_of(witness);
  return mask;
}

}  // namespace bulkhead::detail
