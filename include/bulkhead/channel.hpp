#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "bulkhead/detail/sync/channel_core.hpp"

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
  struct Box final : detail::Message {
    explicit Box(T&& from) : item(std::move(from)) {}
    T item;
  };

  template <class Error>
  struct Returned final : Error, Unsent<T> {
    Returned(Error error, std::shared_ptr<T> unsent)
        : Error(std::move(error)), Unsent<T>(std::move(unsent)) {}
  };

 public:
  /// What `send` gives. It holds the item, and is awaited once.
  class [[nodiscard]] Send final : public detail::ChannelCore::Transfer {
   public:
    using Transfer::Transfer;

    void await_resume() {
      const Status stop = end();
      if (message_ == nullptr) return;
      if (stop != Status::ok) std::rethrow_exception(hand_back(scope->stop_error(stop)));
      throw Returned<ChannelClosed>(ChannelClosed("the channel is closed"), take_item());
    }

    /// Puts the item into the error of a stop or a rejection, which may come before any wait.
    std::exception_ptr hand_back(const std::exception_ptr& error) noexcept {
      try {
        if (message_ != nullptr) std::rethrow_exception(error);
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

   private:
    std::shared_ptr<T> take_item() {
      const std::shared_ptr<detail::Message> box = std::move(message_);
      return {box, &item_in(*box)};
    }

    template <class Error>
    std::exception_ptr with_item(const Error& error) noexcept try {
      return std::make_exception_ptr(Returned<Error>(error, take_item()));
    } catch (const std::bad_alloc&) {
      return std::current_exception();
    }
  };

  /// What `receive` gives. Nothing is taken until it is awaited.
  class [[nodiscard]] Receive final : public detail::ChannelCore::Transfer {
   public:
    using Transfer::Transfer;

    std::optional<T> await_resume() {
      end_or_throw();
      return unbox(std::move(message_));
    }
  };

  /// With a capacity of 0, each send waits for its receiver.
  explicit Channel(std::size_t capacity) noexcept : core_(capacity) {}

  /// `co_await channel.send(item)` suspends while the channel is full. If it throws, the item was
  /// not delivered and is in the exception: see `Unsent`.
  Send send(T item) { return {core_, std::make_unique<Box>(std::move(item))}; }

  /// `co_await channel.receive()` gives the next item, or nothing once the channel is closed and
  /// empty. If it throws, it took no item.
  Receive receive() noexcept { return {core_, nullptr}; }

  /// `receive`, under the name that makes a channel an input of `map_ordered`.
  Receive next() noexcept { return receive(); }

  /// False if the channel is full or closed, and `item` is then as it was.
  [[nodiscard]] bool try_send(T&& item) {
    detail::MessagePtr message = std::make_unique<Box>(std::move(item));
    core_.try_transfer(message);
    if (message != nullptr) item = std::move(item_in(*message));
    return message == nullptr;
  }
  /// Sends a copy.
  [[nodiscard]] bool try_send(const T& item) { return try_send(T(item)); }

  /// The next item, or nothing if that would mean a wait.
  [[nodiscard]] std::optional<T> try_receive() {
    detail::MessagePtr message;
    core_.try_transfer(message);
    return unbox(std::move(message));
  }

  /// As `send`, but blocks the thread. A `UsageError` on a compute worker.
  void blocking_send(T item) {
    detail::require_may_block("Channel::blocking_send", "co_await channel.send(item)");
    Send transfer = send(std::move(item));
    transfer.block();
    transfer.await_resume();
  }
  /// As `receive`, but blocks the thread. A `UsageError` on a compute worker.
  [[nodiscard]] std::optional<T> blocking_receive() {
    detail::require_may_block("Channel::blocking_receive", "co_await channel.receive()");
    Receive transfer = receive();
    transfer.block();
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
  static T& item_in(detail::Message& message) noexcept { return static_cast<Box&>(message).item; }

  static std::optional<T> unbox(detail::MessagePtr message) {
    if (message == nullptr) return std::nullopt;
    return std::optional<T>(std::in_place, std::move(item_in(*message)));
  }

  detail::ChannelCore core_;
};

}  // namespace bulkhead
