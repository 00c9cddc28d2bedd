#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "bulkhead/detail/sync/channel_items.hpp"

namespace bulkhead {

/// What a send throws if the channel is closed before the item is delivered.
class ChannelClosed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Whatever a send throws, be it `ChannelClosed`, a stop or a rejection, is also one of these.
template <class T>
class Unsent {
 public:
  explicit Unsent(std::shared_ptr<T> item) noexcept : item_(std::move(item)) {}

  /// The item, which no receiver has seen. It may be moved out.
  T& item() const noexcept { return *item_; }

 private:
  std::shared_ptr<T> item_;
};

/// A bounded first-in, first-out queue between any number of senders and receivers. Waiters hold no
/// thread and are served in order. Any thread may call its members, at once, but only a `Task` may
/// await them. A stop ends a wait with `TimedOut` or `Cancelled`. It must outlive the calls made on
/// it.
template <class T>
class Channel {
  // Only functions look into it, so `T` may be incomplete where a channel is declared.
  using Items = detail::ChannelItems<T>;
  using Route = detail::ChannelCore::Route;
  using Side = detail::Side;

  template <class Error>
  struct Returned final : Error, Unsent<T> {
    Returned(Error error, std::shared_ptr<T> unsent)
        : Error(std::move(error)), Unsent<T>(std::move(unsent)) {}
  };

 public:
  /// What `send` gives. It holds the item, and is awaited once.
  class [[nodiscard]] Send final : public Items::Holder {
   public:
    Send(detail::ChannelCore& channel, T&& value) : Items::Holder(channel, Side::sender) {
      this->item.emplace(Items::pack(std::move(value)));
    }

    [[gnu::always_inline]] bool try_now() noexcept {
      auto* slot = this->item ? this->channel_.try_claim(Side::sender) : nullptr;
      if (slot == nullptr) [[unlikely]] {
        return false;
      }
      Items::put(*slot, std::move(*this->item));
      this->item.reset();
      return true;
    }

    bool await_suspend(detail::AwaitingTask waiter) {
      if (!this->item) detail::throw_spent_send();
      Route route;
      if (this->begin_transfer(waiter, route)) return true;
      follow(route);
      return detail::suspend_if_slice_ends(waiter);
    }

    [[gnu::always_inline]] void await_resume() {
      const Status stop = this->end();
      if (this->item) [[unlikely]] {
        throw_unsent(stop);
      }
    }

   private:
    friend class Channel;

    void follow(const Route& route) noexcept {
      if (!route) return;
      Items::send(route, std::move(*this->item));
      this->item.reset();
    }

    [[noreturn, gnu::noinline]] void throw_unsent(Status stop) {
      if (stop != Status::ok) std::rethrow_exception(hand_back(this->scope->stop_error(stop)));
      throw Returned<ChannelClosed>(ChannelClosed("the channel is closed"), take_item());
    }

    /// Puts the item into the error of a stop or a rejection, which may come before any wait.
    std::exception_ptr hand_back(const std::exception_ptr& error) noexcept {
      try {
        std::rethrow_exception(error);
      } catch (const TimedOut& stop) {
        return with_item(stop);
      } catch (const Cancelled& stop) {
        return with_item(stop);
      } catch (const Rejected& refusal) {
        return with_item(refusal);
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it has no room for an item
      }
      return error;
    }

    std::shared_ptr<T> take_item() {
      const auto kept = std::make_shared<typename Items::Item>(std::move(*this->item));
      this->item.reset();
      return {kept, &Items::value_of(*kept)};
    }

    template <class Error>
    std::exception_ptr with_item(const Error& error) noexcept try {
      return std::make_exception_ptr(Returned<Error>(error, take_item()));
    } catch (const std::bad_alloc&) {
      return std::current_exception();
    }
  };

  /// What `receive` gives. Nothing is taken until it is awaited.
  class [[nodiscard]] Receive final : public Items::Holder {
   public:
    explicit Receive(detail::ChannelCore& channel) noexcept
        : Items::Holder(channel, Side::receiver) {}

    [[gnu::always_inline]] bool try_now() noexcept {
      auto* slot = this->channel_.try_claim(Side::receiver);
      if (slot == nullptr) [[unlikely]] {
        return false;
      }
      Items::take(*slot, this->item);
      return true;
    }

    bool await_suspend(detail::AwaitingTask waiter) {
      Route route;
      if (this->begin_transfer(waiter, route)) return true;
      if (route) Items::receive(route, this->item);
      return detail::suspend_if_slice_ends(waiter);
    }

    [[gnu::always_inline]] std::optional<T> await_resume() {
      this->end_or_throw();
      return unpack(this->item);
    }

    std::exception_ptr take_error() noexcept { return this->end_with_error(); }

   private:
    friend class Channel;
  };

  /// With a capacity of 0, each send waits for its receiver.
  explicit Channel(std::size_t capacity) noexcept : core_(capacity, Items::shape(capacity)) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  /// Destroys the items that are left.
  ~Channel() {
    while (auto* slot = core_.take_leftover()) {
      std::optional<typename Items::Item> left;
      Items::take(*slot, left);
    }
  }

  /// `co_await channel.send(item)` suspends while the channel is full. If it throws, the item was
  /// not delivered and is in the exception: see `Unsent`.
  Send send(T item) { return {core_, std::move(item)}; }

  /// `co_await channel.receive()` gives the next item, or nothing once the channel is closed and
  /// empty. If it throws, it took no item.
  Receive receive() noexcept { return Receive(core_); }

  /// `receive`, under the name that makes a channel an input of `map_ordered`.
  Receive next() noexcept { return receive(); }

  /// False if the channel is full or closed, and `item` is then as it was.
  [[nodiscard]] bool try_send(T&& item) {
    if constexpr (Items::is_boxed) {
      auto box = Items::pack(std::move(item));
      try {
        if (try_send_item(box)) return true;
      } catch (const std::bad_alloc&) {
        item = std::move(*box);
        throw;
      }
      item = std::move(*box);
      return false;
    } else {
      return try_send_item(item);
    }
  }
  /// Sends a copy.
  [[nodiscard]] bool try_send(const T& item) { return try_send(T(item)); }

  /// The next item, or nothing if that would mean a wait.
  [[nodiscard]] std::optional<T> try_receive() {
    const Route route = try_route(Side::receiver);
    if (!route) return std::nullopt;
    std::optional<typename Items::Item> item;
    Items::receive(route, item);
    return std::move(Items::value_of(*item));
  }

  /// As `send`, but blocks the thread. A `UsageError` on a compute worker.
  void blocking_send(T item) {
    detail::require_may_block("Channel::blocking_send", "co_await channel.send(item)");
    Send transfer = send(std::move(item));
    Route route;
    transfer.block_for_transfer(route);
    transfer.follow(route);
    transfer.await_resume();
  }
  /// As `receive`, but blocks the thread. A `UsageError` on a compute worker.
  [[nodiscard]] std::optional<T> blocking_receive() {
    detail::require_may_block("Channel::blocking_receive", "co_await channel.receive()");
    Receive transfer = receive();
    Route route;
    transfer.block_for_transfer(route);
    if (route) Items::receive(route, transfer.item);
    return transfer.await_resume();
  }

  /// Sends, waiting or later, throw `ChannelClosed`. What was sent can still be received.
  void close() noexcept { core_.close(); }

  /// Whether `close` has been called. Items may be left.
  bool closed() const noexcept { return core_.closed(); }
  /// The items in it at this moment, without those of senders that wait.
  std::size_t size() const noexcept { return core_.size(); }
  /// The most that `size()` can be.
  std::size_t capacity() const noexcept { return core_.capacity(); }

 private:
  Route try_route(Side side) {
    Route route{core_.try_claim(side)};
    if (!route) core_.try_route(side, route);
    return route;
  }

  /// Only a success moves it.
  bool try_send_item(auto& item) {
    const Route route = try_route(Side::sender);
    if (route) Items::send(route, std::move(item));
    return static_cast<bool>(route);
  }

  /// Leaves `item` empty.
  [[gnu::always_inline]] static std::optional<T> unpack(auto& item) {
    std::optional<T> value;
    if (item) value.emplace(std::move(Items::value_of(*item)));
    item.reset();
    return value;
  }

  detail::ChannelCore core_;
};

}  // namespace bulkhead
