#pragma once

#include <cstddef>
#include <vector>

namespace bulkhead::detail {

/// Stretches of positions, numbered as if they lay end to end.
class Stretches {
 public:
  struct Stretch {
    std::size_t position, length;
  };

  void add(std::size_t begin, std::size_t end);
  std::size_t size() const noexcept;

  /// From the position with this number to the end of its stretch.
  Stretch from(std::size_t number) const noexcept;

 private:
  struct Entry {
    std::size_t total, end;
  };
  std::vector<Entry> entries_;
};

}  // namespace bulkhead::detail
