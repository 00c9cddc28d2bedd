// A channel's buffer, with segments of two slots, so that a few items make it reuse them.

#include <array>
#include <mutex>

#include "bulkhead/detail/sync/channel_buffer.hpp"
#include "tests/model/expect.hpp"

namespace model {
namespace {

using bulkhead::detail::Side;

/// Two threads are on one side of a buffer of three, and the third is on the other.
class Streaming final : public Scenario {
  using Buffer = bulkhead::detail::ChannelBuffer<Sync>;

  struct Piece {
    Plain data;
    unsigned sender = 0;
    int number = 0;  ///< From 1, for each sender.
    int takers = 0;
  };

  struct Cell {
    Buffer::Slot head;
    Piece* piece;
  };

  static constexpr int capacity = 3;
  static constexpr int count = 8;

 public:
  explicit Streaming(Side crowded = Side::sender) : crowded_(crowded) {}

 private:
  void run(unsigned thread) override {
    const bool is_crowded = thread != 0;
    const bool sends = is_crowded == (crowded_ == Side::sender);
    std::array<int, threads> last_from{};
    for (int number = 1; number <= (is_crowded ? count / 2 : count); ++number) {
      sends ? send(thread, number) : receive(last_from);
    }
  }

  Cell& claim(Side side) {
    for (unsigned tries = 0;; Sync::back_off(tries++)) {
      Buffer::Slot* slot = buffer_.try_claim(side);
      if (slot == nullptr) {
        const std::lock_guard locked(lock_);
        slot = buffer_.claim(side, true);
        // As a transfer does that is about to wait.
        if (slot == nullptr)
          buffer_.close_window(side == Side::sender ? Side::receiver : Side::sender);
      }
      if (slot != nullptr) return *reinterpret_cast<Cell*>(slot);
    }
  }

  void send(unsigned thread, int number) {
    Cell& cell = claim(Side::sender);
    require(++sent_ - receives_begun_ <= capacity, "the capacity holds");
    Piece& piece = pieces_[static_cast<std::size_t>(sent_ - 1)];
    piece.sender = thread;
    piece.number = number;
    piece.data.set(1);
    cell.piece = &piece;
    cell.head.mark_filled();
  }

  void receive(std::array<int, threads>& last_from) {
    ++receives_begun_;
    Cell& cell = claim(Side::receiver);
    cell.head.await_filled();
    Piece& piece = *cell.piece;
    require(piece.data.get() == 1, "the receiver sees the item");
    require(++piece.takers == 1, "an item is received once");
    require(piece.number > std::exchange(last_from[piece.sender], piece.number),
            "a sender's items come in order");
    cell.head.mark_spent();
  }

  void finish() override { require(buffer_.size() == 0, "nothing is left"); }

  Side crowded_;
  Buffer buffer_{capacity, {sizeof(Cell), alignof(Cell), 2}};
  Mutex lock_;
  std::array<Piece, count> pieces_;
  int sent_ = 0;
  int receives_begun_ = 0;
};

TEST_CASE("channel: each item is received once, in order, and the capacity holds") {
  expect<Streaming>(Finding::none, {.executions = 5000}, Side::sender);
  expect<Streaming>(Finding::none, {.executions = 5000}, Side::receiver);
}

TEST_CASE("channel: a weakened slot is caught") {
  expect_caught<Streaming>({"::mark(", Operation::store});
  expect_caught<Streaming>({"::is(", Operation::load});
}

}  // namespace
}  // namespace model
