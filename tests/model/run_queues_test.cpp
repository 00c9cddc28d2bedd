// A worker's run queues, with rings of two slots, so that a few items make them wrap around.

#include "runtime/scheduler/run_queues.hpp"

#include <array>

#include "tests/model/expect.hpp"

namespace model {
namespace {

/// The owner pushes and pops, one thread steals halves and pops those, and another pops in place.
class Sharing final : public Scenario {
  struct Piece {
    Plain data;
    int takers = 0;
  };
  using Queues = bulkhead::detail::RunQueues<Piece, Sync, 2>;
  static constexpr auto kind = bulkhead::detail::WorkKind::resumption;

  void run(unsigned thread) override {
    if (thread == 0) return produce();
    const Piece* last = nullptr;
    for (int attempt = 0; attempt < 3; ++attempt) {
      Sync::weak_point();
      if (thread == 1) thiefs_.steal_half(kind, owners_);
      take(thread == 1 ? thiefs_ : owners_, last);
    }
    while (thread == 1 && take(thiefs_, last)) continue;
  }

  void produce() {
    const Piece* last = nullptr;
    for (Piece& piece : pieces_) {
      piece.data.set(1);
      while (!owners_.try_push(kind, piece)) take(owners_, last);
    }
    while (take(owners_, last)) continue;
  }

  static bool take(Queues& from, const Piece*& last) {
    Piece* piece = from.pop(kind);
    if (piece == nullptr) return false;
    require(++piece->takers == 1, "a piece is taken once");
    require(piece->data.get() == 1, "its taker sees the piece");
    require(last == nullptr || last < piece, "each taker gets the pieces in their order");
    last = piece;
    return true;
  }

  void finish() override {
    for (const Piece& piece : pieces_) require(piece.takers == 1, "no piece is lost");
  }

  Queues owners_;
  Queues thiefs_;
  std::array<Piece, 5> pieces_;
};

TEST_CASE("run queue: each piece is taken once, and in order") { expect<Sharing>(Finding::none); }

TEST_CASE("run queue: a weakened push or look is caught") {
  expect_caught<Sharing>({"::try_push(", Operation::store});
  expect_caught<Sharing>({"::look(", Operation::load});
}

}  // namespace
}  // namespace model
