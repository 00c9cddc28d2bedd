#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/sync/channel_core.hpp"

namespace bulkhead::detail {

/// How a channel's items of type `T` are kept, and moved along a `Route`.
template <class T>
struct ChannelItems {
  using Slot = ChannelCore::Slot;
  using Route = ChannelCore::Route;

  /// A route cannot be undone, so an item whose move may throw travels on the heap.
  static constexpr bool is_boxed = !std::is_nothrow_move_constructible_v<T>;
  using Item = std::conditional_t<is_boxed, std::unique_ptr<T>, T>;

  /// A transfer, and the item that it has yet to send or has received.
  struct Holder : ChannelCore::Transfer {
    using Transfer::Transfer;
    Holder(Holder&&) noexcept = default;

    std::optional<Item> item;

   protected:
    ~Holder() = default;
  };

  static decltype(auto) pack(T&& value) {
    if constexpr (is_boxed) {
      return std::make_unique<T>(std::move(value));
    } else {
      return std::move(value);
    }
  }

  static T& value_of(Item& item) noexcept {
    if constexpr (is_boxed) {
      return *item;
    } else {
      return item;
    }
  }

  /// A segment is about a page, or less for a small channel.
  static constexpr ChannelCore::Buffer::Shape shape(std::size_t capacity) noexcept {
    constexpr std::size_t fewest = 8;
    constexpr std::size_t most = 4096 / stride > fewest ? 4096 / stride : fewest;
    const std::size_t slots = capacity < fewest ? fewest : capacity < most ? capacity : most;
    return {stride, alignment, static_cast<std::uint32_t>(slots)};
  }

  [[gnu::always_inline]] static void put(Slot& slot, Item&& item) noexcept {
    ::new (place_in(slot)) Item(std::move(item));
    slot.mark_filled();
    charge_if_contended<Side::sender>(slot);
  }

  [[gnu::always_inline]] static void take(Slot& slot, std::optional<Item>& into) noexcept {
    slot.await_filled();
    Item* item = std::launder(static_cast<Item*>(place_in(slot)));
    into.emplace(std::move(*item));
    std::destroy_at(item);
    slot.mark_spent();
    charge_if_contended<Side::receiver>(slot);
  }

  // For these two the route must not be empty. The channel may be gone on return.

  static void send(const Route& route, Item&& item) noexcept {
    if (route.slot != nullptr) return put(*route.slot, std::move(item));
    static_cast<Holder*>(route.partner)->item.emplace(std::move(item));
    route.partner->wake();
  }

  static void receive(const Route& route, std::optional<Item>& into) noexcept {
    if (route.partner == nullptr) return take(*route.slot, into);
    std::optional<Item>& waiting = static_cast<Holder*>(route.partner)->item;
    if (route.slot != nullptr) {
      put(*route.partners_slot, std::move(*waiting));
      take(*route.slot, into);
    } else {
      into.emplace(std::move(*waiting));
    }
    waiting.reset();
    route.partner->wake();
  }

 private:
  static constexpr std::size_t alignment = alignof(Item) > sizeof(Slot) ? alignof(Item)
                                                                        : sizeof(Slot);
  static constexpr std::size_t stride = (sizeof(Item) + 2 * alignment - 1) / alignment * alignment;

  /// If this thread has skipped a slot or two, another is at the same end, and each claim costs the
  /// two of them a cache miss. So the turn is cut short: the worker's next task may use the other
  /// end.
  template <Side End>
  [[gnu::always_inline]] static void charge_if_contended(const Slot& slot) noexcept {
    static constinit thread_local std::uintptr_t next_in_line = 0;
    const auto here = reinterpret_cast<std::uintptr_t>(&slot);
    const std::uintptr_t skipped = here - std::exchange(next_in_line, here + stride);
    if (skipped != 0 && skipped <= 2 * stride) [[unlikely]] {
      this_thread.slice_left /= 4;
    }
  }

  static void* place_in(Slot& slot) noexcept {
    return reinterpret_cast<std::byte*>(&slot) + alignment;
  }
};

}  // namespace bulkhead::detail
