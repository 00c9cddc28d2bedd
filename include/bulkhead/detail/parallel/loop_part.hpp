#pragma once

#include <atomic>
#include <cstddef>

#include "bulkhead/detail/parallel/fork_group.hpp"
#include "bulkhead/detail/parallel/grain.hpp"
#include "bulkhead/detail/scheduler/frame_pool.hpp"
#include "bulkhead/detail/scheduler/work_queues.hpp"

namespace bulkhead::detail {

class LoopBase;
class LoopPart;
class StolenPart;

/// Items of a loop that are on offer. It is one cache line, which is all that a thief reads of its
/// victim's part.
class Piece final : public Fork, public PooledObject {
 public:
  Piece(LoopBase& of, LoopPart& made_by, std::size_t first, std::size_t last,
        Grain::Hint how) noexcept
      : loop(&of), maker(&made_by), begin(first), end(last), hint(how) {}

  Origin origin() noexcept override;
  bool run_stolen() noexcept override;

  LoopBase* loop;
  LoopPart* maker;
  std::size_t begin;
  std::size_t end;
  Grain::Hint hint;
  Piece* farther = nullptr;     ///< The maker's piece that follows this one.
  StolenPart* taker = nullptr;  ///< Holds the sum of these items, if they were stolen and have one.
};

/// Consecutive items that go into one accumulator: those of the loop's caller, or of one steal.
/// README.md in runtime/parallel/ shows how a loop runs.
///
/// Invariant: `pending_` is the stolen pieces that the part's runner has counted in, less those
/// that have ended. It counts them in once, at its own end, so whoever makes it zero is the last.
class LoopPart {
 public:
  LoopPart(LoopBase& loop, std::size_t begin, std::size_t end, const Grain& how) noexcept
      : rest(loop, *this, begin, end, {}), grain(how) {}
  LoopPart(const LoopPart&) = delete;
  LoopPart& operator=(const LoopPart&) = delete;

  /// Offers the later half of `rest`, and so on, while thieves would find little in the deque.
  void split(WorkQueues& queues) noexcept;

  /// Adds the nearest piece to `rest`. False if there is none, or thieves have them all.
  bool take_back() noexcept { return offered_ != 0 && pop_nearest(); }

  /// `rest` was stolen, as every other piece was before it, during chunks of so many items.
  void lose_rest(std::size_t items) noexcept;

  /// Times the last chunks. True if this thread must step out of the loop.
  bool measure() noexcept;

  /// Tells the profile that a chunk of so many items has ended, on which the next does not depend.
  void profile_chunk(std::size_t items) noexcept;

  /// For the loop's caller, after its last chunk: waits for the thieves, and adds their sums.
  void await_thieves() noexcept {
    if (nearest_ != nullptr) [[unlikely]] {
      await_and_gather();
    }
  }

  Piece rest;  ///< What it has not begun, short of its other pieces. On offer during each chunk.
  Grain grain;
  void* sum = nullptr;  ///< The accumulator, whose type the loop knows.

 private:
  friend Piece;
  friend StolenPart;

  bool pop_nearest() noexcept;
  bool count_in_thieves() noexcept;
  static bool end_piece(Piece& piece) noexcept;
  void gather() noexcept;
  void await_and_gather() noexcept;

  Piece* nearest_ = nullptr;
  unsigned offered_ = 0;     // The nearest so many pieces may still be in this thread's deque.
  Piece* source_ = nullptr;  // That it was made from. Null for the caller's part.
  std::atomic<std::ptrdiff_t> pending_{0};
};

/// A thief's part. It is a fork itself, so that it can be set aside with its accumulator.
class StolenPart : public LoopPart, private Fork, public PooledObject {
 public:
  explicit StolenPart(Piece& source) noexcept;
  virtual ~StolenPart() = default;

 private:
  friend Piece;
  friend LoopPart;

  Origin origin() noexcept final { return rest.origin(); }
  bool run_stolen() noexcept final;
  bool run() noexcept;
  Piece& complete() noexcept;

  SetAside entry_;
};

/// A loop, without the types of its body.
class alignas(cache_line) LoopBase : public ForkGroup {
 public:
  /// Why `run` returned.
  enum class End : bool { done, stepping_out };

  virtual End run(LoopPart& part) noexcept = 0;
  /// These two throw what the user's code throws.
  virtual StolenPart* make_part(Piece& source) = 0;
  virtual void merge(LoopPart& part, LoopPart& later) = 0;

  /// In a profile, every chunk begins at the one and arrives at the other.
  const void* first_point() const noexcept { return &has_sums; }
  const void* last_point() const noexcept { return &limits; }
  void end_in_profile() const noexcept;

  const bool has_sums;
  const GrainLimits limits;
  /// From a part that has lost its `rest`, for the next thief. It orders nothing.
  std::atomic<Grain::Hint> late_hint{};

 protected:
  LoopBase(const GrainLimits& grains, bool sums) noexcept : has_sums(sums), limits(grains) {}
  ~LoopBase() = default;
};

}  // namespace bulkhead::detail
