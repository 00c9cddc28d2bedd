#pragma once

// The work of the `await/` rows in Asio's coroutines and in oneTBB, on two threads. A peer that is
// not installed has no side.

#include <array>
#include <memory>
#include <vector>

#include "bench/suite/suite.hpp"

namespace suite {

inline constexpr std::size_t channel_capacity = 1024;
inline constexpr std::size_t chain_length = 16;
inline constexpr std::size_t fan_out = 64;

// What passes through a channel or a chain. Each is worth 1.
struct WordItem {
  static WordItem make() { return {1}; }
  Answer value() const { return word; }
  Answer word = 0;
};

struct LargeItem {
  static LargeItem make() { return {{1}}; }
  Answer value() const { return words[0]; }
  std::array<Answer, 128> words{};
};

struct MoveOnlyItem {
  static MoveOnlyItem make() { return {std::make_unique<Answer>(1)}; }
  Answer value() const { return *word; }
  std::unique_ptr<Answer> word;
};

/// One sender and one receiver.
template <class Item>
std::vector<Side> channel_peers();

/// Chains of `chain_length` steps, each of which is queued when the one before has ended.
template <class Item>
std::vector<Side> chain_peers();

/// `fan_out` jobs at a time, and a wait for all their values.
std::vector<Side> fan_out_peers();

/// Each of `tasks` races a long sleep against a value that is ready.
std::vector<Side> race_peers(std::size_t tasks);

/// Each of `tasks` starts work on the pool, and waits for its value.
std::vector<Side> hop_peers(std::size_t tasks);

}  // namespace suite
