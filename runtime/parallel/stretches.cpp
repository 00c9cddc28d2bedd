#include "bulkhead/detail/parallel/stretches.hpp"

#include <algorithm>

#include "bulkhead/detail/base/assert.hpp"

namespace bulkhead::detail {

void Stretches::add(std::size_t begin, std::size_t end) {
  if (begin < end) entries_.push_back({.total = size() + (end - begin), .end = end});
}

std::size_t Stretches::size() const noexcept {
  return entries_.empty() ? 0 : entries_.back().total;
}

Stretches::Stretch Stretches::from(std::size_t number) const noexcept {
  BULKHEAD_ASSERT(number < size());
  const Entry& entry = *std::ranges::upper_bound(entries_, number, {}, &Entry::total);
  const std::size_t length = entry.total - number;
  return {entry.end - length, length};
}

}  // namespace bulkhead::detail
