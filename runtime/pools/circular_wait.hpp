#pragma once

namespace bulkhead::detail {

class BlockedThread;
class BlockingQueue;

/// Blocking pools can each have every thread asleep in a wait for a job of the next. If `own` is in
/// such a circle, the stand-in of `thread` runs one turn of a job that the others need.
/// Called by that thread, with no lock held.
void break_circular_wait(BlockingQueue& own, BlockedThread& thread) noexcept;

}  // namespace bulkhead::detail
