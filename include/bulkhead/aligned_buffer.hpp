#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "bulkhead/detail/base/compiler.hpp"

namespace bulkhead {

/// Uninitialised bytes at an address that O_DIRECT accepts. Converts to a std::span. It owns them,
/// and is as safe between threads as an array.
class AlignedBuffer {
 public:
  static constexpr std::size_t default_alignment = 4096;

  /// An empty one.
  AlignedBuffer() = default;
  /// Throws `UsageError` unless `alignment` is a power of two, such as `File::alignment()`, and
  /// `std::bad_alloc`.
  explicit AlignedBuffer(std::size_t size, std::size_t alignment = default_alignment);
  AlignedBuffer(AlignedBuffer&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  AlignedBuffer& operator=(AlignedBuffer other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~AlignedBuffer();

  std::byte* data() const noexcept { return bytes_.data(); }
  std::size_t size() const noexcept { return bytes_.size(); }
  std::byte* begin() const noexcept { return data(); }
  std::byte* end() const noexcept { return data() + size(); }
  std::byte& operator[](std::size_t index) const noexcept { return bytes_[index]; }
  std::span<std::byte> span() const noexcept { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace bulkhead
