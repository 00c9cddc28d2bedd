#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "bulkhead/detail/sync/claim_window.hpp"

namespace bulkhead::detail {

enum class Side : bool { sender, receiver };

/// The slots of a channel's items, in a list of segments, so that memory follows what it holds.
/// It knows an item's size, and leaves the item itself to whoever has claimed its slot.
///
/// Invariant: the items are at the positions from the receivers' claims up to the senders', and are
/// no more than the capacity. Each side's window reaches only as far as that allows, and lies in
/// one segment. Segments are reclaimed in order, once all their slots are spent, so a claim keeps
/// its segment alive and all later ones.
template <class Sync = NativeSync>
class ChannelBuffer {
 public:
  /// The head of a slot. Its sender puts the item behind it, and its receiver takes that out.
  class Slot {
   public:
    void mark_filled() noexcept { mark(filled); }
    void mark_spent() noexcept { mark(spent); }

    /// The sender has claimed the slot already, and is a few instructions from filling it.
    void await_filled() const noexcept { await(filled); }

   private:
    friend class ChannelBuffer;
    enum : std::uint32_t { unfilled, filled, spent };

    void mark(std::uint32_t state) noexcept {
      Sync::weak_point();
      note_release(&state_);
      state_.store(state, release);  // Pairs with `is`.
    }

    void await(std::uint32_t state) const noexcept {
      for (unsigned tries = 0; !is(state); ++tries) Sync::back_off(tries);
    }

    bool is(std::uint32_t state) const noexcept {
      if (state_.load(acquire) != state) return false;
      note_acquire(&state_);
      return true;
    }

    typename Sync::Word state_{unfilled};
  };

  /// A slot and its item take `stride` bytes, which is a multiple of `alignment`.
  struct Shape {
    std::size_t stride;
    std::size_t alignment;
    std::uint32_t slots_per_segment;
  };

  ChannelBuffer(std::size_t capacity, Shape shape) noexcept : capacity_(capacity), shape_(shape) {
    senders_.stride = receivers_.stride = shape.stride;
  }
  ChannelBuffer(const ChannelBuffer&) = delete;
  ChannelBuffer& operator=(const ChannelBuffer&) = delete;

  /// Its items must have been claimed. It waits for receivers that are still taking theirs out,
  /// since a sender may go on, and destroy the channel, as soon as there is room.
  ~ChannelBuffer() {
    free_segment(spare_);
    const auto received = static_cast<std::uint32_t>(receivers_.window.claimed());
    while (oldest_ != nullptr) {
      const auto claimed = static_cast<std::int32_t>(received - oldest_->first);
      for (std::int64_t i = 0; i < claimed && i < shape_.slots_per_segment; ++i) {
        oldest_->slot(static_cast<std::size_t>(i), shape_.stride)->await(Slot::spent);
      }
      free_segment(std::exchange(oldest_, oldest_->next));
    }
  }

  std::size_t capacity() const noexcept { return capacity_; }

  /// Without a lock. If it gives null, `claim` or `close_window` must follow.
  [[gnu::always_inline]] Slot* try_claim(Side side) noexcept {
    End& end = end_of(side);
    const auto position = end.window.try_claim();
    if (!position) return nullptr;
    Sync::weak_point();
    Segment* segment = end.segment.load(acquire);  // Pairs with the store in `enter_segment`.
    note_acquire(&end.segment);
    while (static_cast<std::int32_t>(*position - segment->first) < 0) [[unlikely]] {
      segment = segment->previous;
    }
    Slot* slot = segment->slot(*position - segment->first, end.stride);
    // The other side wrote these lines last, and the next claim would wait for a miss here.
    prefetch(reinterpret_cast<std::byte*>(slot) + 4 * cache_line, 1);
    return slot;
  }

  // The rest are for the holder of the channel's lock.

  /// Null if the buffer is full, for a sender, or else empty. If `opens_window`, the next claims of
  /// that side need no lock. A sender's may throw bad_alloc, unless `reserve` came first.
  Slot* claim(Side side, bool opens_window) {
    End& end = end_of(side);
    if (Slot* slot = end.window.is_open() ? try_claim(side) : nullptr) return slot;
    end.window.close();
    const std::uint64_t possible = side == Side::sender ? capacity_ - size() : size();
    if (possible == 0) return nullptr;
    if (end.window.claimed() == end.segment_end) enter_segment(side);
    const std::uint64_t in_segment = end.segment_end - end.window.claimed();
    const std::uint64_t more =
        opens_window ? (possible < in_segment ? possible : in_segment) - 1 : 0;
    end.window.claim_and_open(static_cast<std::uint32_t>(more));
    return end.segment.load(relaxed)->slot(shape_.slots_per_segment - in_segment, end.stride);
  }

  /// Sends every claim of that side to the lock. True if the window was open.
  bool close_window(Side side) noexcept { return end_of(side).window.close(); }

  /// Makes sure of the memory for a sender's next claim. Throws bad_alloc.
  void reserve() {
    if (spare_ == nullptr && senders_.window.claimed() == senders_.segment_end) {
      reclaim_segments();
      if (spare_ == nullptr) spare_ = make_segment();
    }
  }

  /// The claims of senders that no receiver has claimed.
  std::size_t size() const noexcept {
    const std::uint64_t received = receivers_.window.claimed();
    const std::uint64_t items = senders_.window.claimed() - received;
    return items < capacity_ ? items : capacity_;
  }

 private:
  struct Segment {
    Slot* slot(std::size_t index, std::size_t stride) const noexcept {
      return std::launder(reinterpret_cast<Slot*>(slots + index * stride));
    }

    std::byte* slots;
    std::uint32_t first = 0;  ///< The low half of its first position.
    Segment* previous = nullptr;
    Segment* next = nullptr;
  };

  struct End {
    ClaimWindow<Sync> window;
    typename Sync::template Atomic<Segment*> segment{nullptr};  ///< Of its latest window.
    std::size_t stride = 0;
    std::uint64_t segment_end = 0;
  };

  End& end_of(Side side) noexcept { return side == Side::sender ? senders_ : receivers_; }

  /// Also the room for a segment's head, so that no write to a slot disturbs its readers.
  std::size_t alignment() const noexcept {
    return shape_.alignment > cache_line ? shape_.alignment : cache_line;
  }

  Segment* make_segment() const {
    const std::size_t bytes = alignment() + shape_.slots_per_segment * shape_.stride;
    auto* block = static_cast<std::byte*>(::operator new(bytes, std::align_val_t(alignment())));
    auto* segment = ::new (block) Segment{block + alignment()};
    for (std::size_t i = 0; i < shape_.slots_per_segment; ++i) {
      ::new (segment->slots + i * shape_.stride) Slot;
    }
    return segment;
  }

  void free_segment(Segment* segment) const noexcept {
    if (segment == nullptr) return;
    for (std::size_t i = 0; i < shape_.slots_per_segment; ++i) {
      std::destroy_at(segment->slot(i, shape_.stride));
    }
    ::operator delete(segment, std::align_val_t(alignment()));
  }

  void enter_segment(Side side) {
    End& end = end_of(side);
    Segment* last = end.segment.load(relaxed);
    if (side == Side::sender) {
      reserve();
      *spare_ = {spare_->slots, static_cast<std::uint32_t>(end.segment_end), last, nullptr};
      (last != nullptr ? last->next : oldest_) = std::exchange(spare_, nullptr);
    }
    note_release(&end.segment);
    end.segment.store(last != nullptr ? last->next : oldest_, release);  // Pairs with `try_claim`.
    end.segment_end += shape_.slots_per_segment;
    if (side == Side::receiver) reclaim_segments();
  }

  /// Keeps one of those that the receivers have left behind and spent, and frees the rest.
  void reclaim_segments() noexcept {
    const Segment* in_use = receivers_.segment.load(relaxed);
    while (in_use != nullptr && oldest_ != in_use) {
      for (std::size_t i = shape_.slots_per_segment; i-- > 0;) {
        if (!oldest_->slot(i, shape_.stride)->is(Slot::spent)) return;
      }
      free_segment(std::exchange(spare_, std::exchange(oldest_, oldest_->next)));
      for (std::size_t i = 0; i < shape_.slots_per_segment; ++i) {
        spare_->slot(i, shape_.stride)->state_.store(Slot::unfilled, relaxed);
      }
    }
  }

  // What lies between the two ends keeps them off each other's cache line, at any address.
  End senders_;
  const std::size_t capacity_;
  const Shape shape_;
  Segment* oldest_ = nullptr;
  Segment* spare_ = nullptr;
  [[maybe_unused]] std::uint64_t padding_ = 0;
  End receivers_;
};

}  // namespace bulkhead::detail
