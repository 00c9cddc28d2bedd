#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// The threads of a blocking pool that have finished their work and, for a moment, keep their slots
/// and watch for more. Work reaches such a thread without a lock or a system call.
///
/// Invariant: a cell goes from `vacant` to `offered` by its thread's CAS. From there one CAS
/// decides between that thread, which leaves, and a giver, which reserves it. The giver then owes
/// it one store, of the work or of `dismissed`, and the thread makes the cell `vacant` again.
template <class T, class Sync = NativeSync, std::size_t CellsPerLine = 8>
class LingeringThreads {
 public:
  using Cell = typename Sync::template Atomic<std::uintptr_t>;

  explicit LingeringThreads(std::size_t threads)
      : lines_((threads + CellsPerLine - 1) / CellsPerLine) {}

  /// For a thread that is as good as free. Null if there is no room. Threads that give different
  /// `hint`s keep to different cache lines.
  Cell* try_offer(std::size_t hint) noexcept { return change_any(hint, vacant, offered); }

  /// Whether a giver has made its store.
  static bool is_answered(const Cell& own) noexcept { return own.load(relaxed) >= dismissed; }

  /// For the thread that made the offer. Gives its next work, or null.
  static T* leave(Cell& own) noexcept {
    std::uintptr_t seen = own.load(acquire);  // All three pair with the store in `give`.
    Sync::weak_point();
    if (seen == offered && own.compare_exchange_strong(seen, vacant, acquire, acquire))
      return nullptr;
    for (unsigned tries = 0; seen == reserved; seen = own.load(acquire)) Sync::back_off(tries++);
    own.store(vacant, relaxed);
    if (seen == dismissed) return nullptr;
    note_acquire(&own);
    return reinterpret_cast<T*>(seen);
  }

  /// Null if no thread lingers. Otherwise `give` must follow.
  Cell* try_reserve(std::size_t hint) noexcept { return change_any(hint, offered, reserved); }

  /// With null, the thread goes without work.
  static void give(Cell& cell, T* work) noexcept {
    Sync::weak_point();
    note_release(&cell);
    cell.store(work != nullptr ? reinterpret_cast<std::uintptr_t>(work) : dismissed, release);
  }

 private:
  enum : std::uintptr_t { vacant, offered, reserved, dismissed };

  struct alignas(cache_line) Line {
    std::array<Cell, CellsPerLine> cells{};
  };

  /// It orders no memory: only work passes through a cell.
  Cell* change_any(std::size_t hint, std::uintptr_t from, std::uintptr_t to) noexcept {
    for (std::size_t i = 0; i < lines_.size(); ++i) {
      for (Cell& cell : lines_[(hint + i) % lines_.size()].cells) {
        std::uintptr_t seen = cell.load(relaxed);
        if (seen == from && cell.compare_exchange_strong(seen, to, relaxed, relaxed)) return &cell;
      }
    }
    return nullptr;
  }

  std::vector<Line> lines_;
};

}  // namespace bulkhead::detail
