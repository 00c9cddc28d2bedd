#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <vector>

#include "bulkhead/detail/io/parts.hpp"

namespace bulkhead::detail {

/// What is left of a vectored write. Each call takes as much of it as any other transfer may.
class Gather {
 public:
  explicit Gather(const Parts& parts);

  /// Of all the parts, as they were at first.
  std::size_t size() const noexcept { return size_; }
  /// For the next call. It lasts until this object changes or moves.
  const msghdr& next() noexcept;
  void advance(std::size_t bytes) noexcept;

 private:
  std::vector<iovec> parts_;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
  msghdr message_{};
};

}  // namespace bulkhead::detail
