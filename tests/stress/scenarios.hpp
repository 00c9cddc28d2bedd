#pragma once

#include "tests/stress/support.hpp"

// Each of these plays one round on a runtime of its own, and calls `fail` if a rule is broken.
namespace stress {

/// Channel items and socket bytes pass through operations that are stopped at random. None may be
/// lost, doubled or reordered.
void play_exchanges(Random& random);

}  // namespace stress
