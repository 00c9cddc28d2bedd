#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>
#include <variant>

#include "bulkhead/detail/base/rough_ticks.hpp"
#include "bulkhead/detail/parallel/loop_part.hpp"
#include "bulkhead/join.hpp"

namespace bulkhead::detail {

/// The *work* of a loop says what to do with its items, which it numbers from zero. Each part has a
/// `Slot` for its sum, and calls `start` once and `add` for each chunk. If the loop `has_sums`,
/// neighbours are joined by `merge`. This one has none.
template <class Chunk>
struct Chunks {
  using Slot = std::monostate;
  static constexpr bool has_sums = false;
  static constexpr bool has_costly_start = false;

  static void start(Slot& /*sum*/) {}
  void add(Slot& /*sum*/, std::size_t begin, std::size_t end) const { chunk(begin, end); }
  static void merge(Slot& /*sum*/, Slot& /*later*/) {}

  Chunk chunk;
};

/// The one engine under every loop.
template <class Work>
class Loop final : public LoopBase {
  using Slot = typename Work::Slot;

 public:
  [[gnu::always_inline]] Loop(const Work& work, const GrainLimits& grains)
      : LoopBase(grains, Work::has_sums), work_(work) {}

  [[gnu::always_inline]] void run_all(std::size_t length, Slot& sum) {
    WorkQueues* queues = this_thread.queues;
    if (queues != nullptr) queues->forks.reserve();
    LoopPart part(*this, 0, length, Grain(limits));
    if (!limits.is_fixed()) part.grain.begin(rough_ticks());
    start(part, sum);
    profile_point(AtPoint::fork, first_point());
    run(part);
    if (queues != nullptr && !limits.is_fixed()) queues->forks.reopen();
    part.await_thieves();
    if (own_strand != nullptr) [[unlikely]] {
      end_in_profile();
    }
    rethrow_failure();
  }

 private:
  struct PartWithSum final : StolenPart {
    using StolenPart::StolenPart;
    Slot own{};
  };

  static Slot& sum_of(LoopPart& part) noexcept { return *static_cast<Slot*>(part.sum); }

  [[gnu::always_inline]] void start(LoopPart& part, Slot& sum) {
    part.sum = &sum;
    work_.start(sum);
    if (Work::has_costly_start && !limits.is_fixed()) part.grain.note_start(rough_ticks());
  }

  StolenPart* make_part(Piece& source) override {
    auto part = std::make_unique<PartWithSum>(source);
    start(*part, part->own);
    return part.release();
  }

  void merge(LoopPart& part, LoopPart& later) override { work_.merge(sum_of(part), sum_of(later)); }

  [[gnu::noinline]] End run(LoopPart& part) noexcept override {
    WorkQueues* const queues = this_thread.queues;
    Piece& rest = part.rest;
    while (!is_over()) {
      const std::size_t begin = rest.begin;
      if (queues != nullptr && queues->is_short_of_forks() &&
          part.grain.should_split(rest.end - begin)) [[unlikely]] {
        part.split(*queues);
      }
      std::size_t end = begin + part.grain.next(rest.end - begin, limits);
      rest.begin = end;
      const bool offers = queues != nullptr && part.grain.should_offer(rest.end - end);
      if (offers) {
        if (part.grain.is_reluctant()) queues->forks.mark_reluctant();
        queues->offer<Fork>(queues->forks, rest);  // Its room was reserved.
      }
      const bool is_profiled = own_strand != nullptr && queues != nullptr;
      const std::size_t steady =
          offers && !is_profiled ? part.grain.steady_items(rest.end - begin, limits) : 0;
      end = run_chunks(part, queues, begin, end - begin, begin + steady);
      if (is_profiled) [[unlikely]] {
        part.profile_chunk(end - begin);
      }
      if (offers) {
        if (!queues->forks.pop()) [[unlikely]] {
          part.lose_rest(end - begin);
          return End::done;
        }
      } else if (end == rest.end && !part.take_back()) {
        return End::done;
      }
      if (part.grain.is_due(end - begin) && part.measure()) return End::stepping_out;
    }
    while (part.take_back()) {
    }
    return End::done;
  }

  /// Runs a chunk. While its end is below `steady_end` and no thief can have `rest`, takes another
  /// of the same size off that. Gives the end of the last.
  [[gnu::always_inline]] std::size_t run_chunks(LoopPart& part, WorkQueues* queues,
                                                std::size_t begin, std::size_t size,
                                                std::size_t steady_end) noexcept {
    Slot& sum = sum_of(part);
    std::size_t end = begin + size;
    try {
      for (;;) {
        work_.add(sum, end - size, end);
        if (end >= steady_end || is_over()) break;
        if (!queues->forks.try_change_newest([&] { part.rest.begin = end += size; })) break;
        queues->meet_demand();
      }
    } catch (...) {
      fail();
    }
    return end;
  }

  Work work_;
};

/// Not inlined, so that a recursive caller's leaves do not pay for its stack frame.
template <class Work>
[[gnu::noinline]] void run_long_loop(std::size_t length, BodyKind kind,
                                     const CheckedOptions& options, const Work& work,
                                     typename Work::Slot& sum) {
  const WorkQueues* queues = this_thread.queues;
  const unsigned levels = queues != nullptr ? queues->fork_levels.load(relaxed) : 0;
  Loop<Work>(work, GrainLimits(options, kind, length, levels)).run_all(length, sum);
}

/// Runs `length` items, from wherever the public call `name` may be made. Leaves their sum in
/// `sum`.
template <class Work>
[[gnu::always_inline]] inline void run_loop(const char* name, std::size_t length, BodyKind kind,
                                            const LoopOptions& options, const Work& work,
                                            typename Work::Slot& sum) {
  const CheckedOptions checked(options);
  const auto run = [&]() __attribute__((always_inline)) {
    if (length > checked.min_grain) return run_long_loop(length, kind, checked, work, sum);
    this_thread.scope->throw_if_stopped();
    work.start(sum);
    if (length != 0) work.add(sum, 0, length);
  };
  where_forks_work(name, run);
}

/// A loop of `chunk(begin, end)`, without a sum.
template <class Chunk>
[[gnu::always_inline]] inline void for_chunks(const char* name, std::size_t length, BodyKind kind,
                                              const LoopOptions& options, Chunk chunk) {
  std::monostate none;
  run_loop(name, length, kind, options, Chunks<Chunk>{chunk}, none);
}

}  // namespace bulkhead::detail
