#include "io/gather.hpp"

#include <algorithm>
#include <climits>

#include "io/calls.hpp"

namespace bulkhead::detail {

Gather::Gather(const Parts& parts) {
  parts_.reserve(parts.all.size());
  for (std::span<const std::byte> rest : parts.all) {
    size_ += rest.size();
    for (; !rest.empty(); rest = rest.subspan(parts_.back().iov_len)) {
      parts_.push_back(
          {const_cast<std::byte*>(rest.data()), std::min(rest.size(), longest_transfer)});
    }
  }
}

const msghdr& Gather::next() noexcept {
  const std::size_t most = std::min<std::size_t>(parts_.size() - first_, IOV_MAX);
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < most; ++count) {
    bytes += parts_[first_ + count].iov_len;
    if (bytes > longest_transfer) break;
  }
  message_.msg_iov = parts_.data() + first_;
  message_.msg_iovlen = count;
  return message_;
}

void Gather::advance(std::size_t bytes) noexcept {
  for (; first_ < parts_.size() && parts_[first_].iov_len <= bytes; ++first_) {
    bytes -= parts_[first_].iov_len;
  }
  if (bytes == 0) return;
  iovec& part = parts_[first_];
  part = {static_cast<std::byte*>(part.iov_base) + bytes, part.iov_len - bytes};
}

}  // namespace bulkhead::detail
