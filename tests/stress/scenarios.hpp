#pragma once

#include "tests/stress/support.hpp"

// Each of these plays one round on a runtime of its own, and calls `fail` if a rule is broken.
namespace stress {

/// Channel items and socket bytes pass through operations that are stopped at random. None may be
/// lost, doubled or reordered.
void play_exchanges(Random& random);

/// Tasks crowd on semaphores, channels, events, shared futures and a task group, at full speed.
/// Every bound must hold, and nothing may be lost.
void play_contention(Random& random);

/// Calls go back and forth between a compute pool and two small blocking pools, with no deadline.
/// The threads of two pools may all wait for each other, yet every call must succeed.
void play_crossings(Random& random);

/// The same with deadlines, which stop calls anywhere on the way. The pools must go on working.
void play_timed_crossings(Random& random);

/// Jobs start far more jobs than their pools' bounds, under `WhenFull::wait`. None may be refused.
void play_overload(Random& random);

}  // namespace stress
