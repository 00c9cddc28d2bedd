#pragma once

namespace bulkhead::detail {

class BlockedThread;
class BlockingQueue;

/// Blocking pools can each have every thread asleep in a wait for a job of the next. If `own` is in
/// such a circle, `thread` takes a job that the others need as a timed guest, which so gets a
/// stand-in. Called by that thread, with no lock held.
void break_circular_wait(BlockingQueue& own, BlockedThread& thread) noexcept;

}  // namespace bulkhead::detail
