#pragma once

#include <cstddef>
#include <memory>

#include "bulkhead/detail/frame_pool.hpp"
#include "bulkhead/detail/wait.hpp"

namespace bulkhead::detail {

/// An item of any type. Only pointers move under a channel's lock, so no user code runs there.
struct Parcel : PooledObject {
  virtual ~Parcel() = default;
  Parcel* next = nullptr;
};

using ParcelPtr = std::unique_ptr<Parcel>;

/// Invariant, under the lock: each parcel has one owner, the buffer or a transfer. It changes hands
/// in the same step that ends the transfer's wait, so a stop finds it either untouched or done.
/// Senders wait only while the buffer is full, and receivers only while it is empty.
class ChannelCore {
 public:
  /// A send, which starts with a parcel, or a receive, which starts without one.
  class Transfer : public Wait {
   public:
    Transfer(ChannelCore& channel, ParcelPtr sent) noexcept
        : parcel_(std::move(sent)), channel_(channel), sends_(parcel_ != nullptr) {}
    Transfer(Transfer&&) noexcept = default;

    static bool is_operation() noexcept { return true; }

   protected:
    ~Transfer() = default;

    ParcelPtr parcel_;

   private:
    friend class ChannelCore;
    bool enlist() final;
    bool withdraw() noexcept final;
    std::string source() const final { return sends_ ? "room in a channel" : "a channel"; }

    ChannelCore& channel_;
    bool sends_;
    bool waiting_ = false;
    ListLink<Transfer> place_{};
  };

  explicit ChannelCore(std::size_t capacity) noexcept : capacity_(capacity) {}
  ChannelCore(const ChannelCore&) = delete;
  ChannelCore& operator=(const ChannelCore&) = delete;
  ~ChannelCore();

  /// Hands `parcel` over, or fills it if it is null, where that needs no wait.
  void try_transfer(ParcelPtr& parcel) noexcept { transfer(parcel, nullptr); }
  void close() noexcept;

  bool closed() const noexcept;
  std::size_t size() const noexcept;
  std::size_t capacity() const noexcept { return capacity_; }

 private:
  using Line = List<Transfer, &Transfer::place_>;

  bool transfer(ParcelPtr& parcel, Transfer* waiter) noexcept;
  Transfer* give_locked(ParcelPtr& parcel) noexcept;
  Transfer* take_locked(ParcelPtr& parcel) noexcept;
  static Transfer* call_next(Line& line) noexcept;
  Line& line_of(const Transfer& waiter) noexcept { return waiter.sends_ ? senders_ : receivers_; }

  mutable Lock lock_;
  bool closed_ = false;
  std::size_t capacity_;
  std::size_t size_ = 0;
  Fifo<Parcel, &Parcel::next> buffer_;
  Line senders_;
  Line receivers_;
};

}  // namespace bulkhead::detail
