#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "bulkhead/detail/base/assert.hpp"
#include "bulkhead/detail/base/list.hpp"
#include "runtime/scheduler/frame_blocks.hpp"

namespace bulkhead::detail {

/// The head of an aligned run of pages that is cut into blocks of one size class. It counts those
/// in use, so that the pages can go back to the system after the last.
class FrameSlab {
  using Block = FrameCache::Block;

 public:
  static constexpr std::size_t size = std::size_t{64} << 10;  ///< Also its alignment.

  explicit FrameSlab(std::size_t index) noexcept
      : stride_(round_up(block_size(index), block_alignment(index))),
        uncut_(round_up(sizeof(FrameSlab), block_alignment(index))) {}

  static FrameSlab& holding(const void* block) noexcept {
    return *reinterpret_cast<FrameSlab*>(reinterpret_cast<std::uintptr_t>(block) & ~(size - 1));
  }

  bool is_full() const noexcept { return free_ == nullptr && uncut_ + stride_ > size; }
  bool is_unused() const noexcept { return in_use_ == 0; }
  /// The bytes that a block takes up.
  std::size_t stride() const noexcept { return stride_; }

  void* take() noexcept {
    BULKHEAD_ASSERT(!is_full());
    ++in_use_;
    if (free_ != nullptr) return std::exchange(free_, free_->next);
    return reinterpret_cast<std::byte*>(this) + std::exchange(uncut_, uncut_ + stride_);
  }

  void give_back(void* block) noexcept {
    BULKHEAD_ASSERT(&holding(block) == this && in_use_ != 0);
    --in_use_;
    free_ = ::new (block) Block{free_};
  }

  ListLink<FrameSlab> link{};

 private:
  static constexpr std::size_t round_up(std::size_t bytes, std::size_t alignment) noexcept {
    return (bytes + alignment - 1) & -alignment;
  }

  std::size_t stride_;
  std::size_t uncut_;  // The offset of the first block that was never handed out.
  std::size_t in_use_ = 0;
  Block* free_ = nullptr;
};

}  // namespace bulkhead::detail
