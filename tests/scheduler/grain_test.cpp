// How a loop chooses its chunks, on a clock that the test keeps.

#include <bulkhead/detail/parallel/grain.hpp>
#include <functional>
#include <random>

#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"

namespace {

using bh::detail::BodyKind;
using ChunkTicks = std::function<std::uint64_t(std::size_t begin, std::size_t end)>;

/// The ends of the chunks in which one of two workers would run a whole loop.
std::vector<std::size_t> chunk_ends(std::size_t length, BodyKind kind, const ChunkTicks& ticks) {
  const bh::detail::GrainLimits limits(bh::detail::CheckedOptions({}), kind, length, 1);
  bh::detail::Grain grain(limits);
  std::uint64_t now = 1'000'000;
  grain.begin(now);
  std::vector<std::size_t> ends;
  for (std::size_t begin = 0; begin != length; begin = ends.back()) {
    ends.push_back(begin + grain.next(length - begin, limits));
    now += ticks(begin, ends.back());
    if (grain.is_due(ends.back() - begin)) grain.measure(now, length - ends.back(), limits, 300);
  }
  return ends;
}

std::size_t longest_from(std::size_t index, const std::vector<std::size_t>& ends) {
  std::size_t longest = 0, begin = 0;
  for (const std::size_t end : ends) {
    if (begin >= index) longest = std::max(longest, end - begin);
    begin = end;
  }
  return longest;
}

TEST_CASE("a costly set-up makes few chunks, even if it varies or grows") {
  std::mt19937_64 random(test::seed());
  for (const std::uint64_t set_up : {10'000, 100'000, 10'000'000}) {
    CAPTURE(set_up);
    const auto count = [&](auto factor) {
      const auto ticks = [&](std::size_t begin, std::size_t end) {
        return set_up * factor(begin) / 100 + 3 * (end - begin);
      };
      return chunk_ends(20'000, BodyKind::by_chunk, ticks).size();
    };
    CHECK(count([](std::size_t) { return 100U; }) <= 8);
    CHECK(count([](std::size_t begin) { return begin == 0 ? 100U : 1000U; }) <= 12);
    CHECK(count([&](std::size_t) { return 80 + random() % 40; }) <= 24);
  }
}

TEST_CASE("a set-up that the first chunks did not have is found later") {
  for (const std::uint64_t set_up : {4000, 14'000, 40'000}) {
    CAPTURE(set_up);
    const auto ticks = [&](std::size_t begin, std::size_t end) {
      return (begin < 10'000 ? 30 : set_up) + 2 * (end - begin);
    };
    CHECK(chunk_ends(1'000'000, BodyKind::by_chunk, ticks).size() <= 100);
  }
}

TEST_CASE("costly items are not taken for a set-up") {
  const auto ticks = [](std::size_t begin, std::size_t end) { return 100'000 * (end - begin); };
  CHECK(longest_from(0, chunk_ends(1000, BodyKind::by_item, ticks)) == 1);
  CHECK(longest_from(0, chunk_ends(1000, BodyKind::by_chunk, ticks)) == 2);
}

TEST_CASE("chunks grow over cheap items, and shrink again where the items get costly") {
  static constexpr std::size_t change = 500'000;
  const auto ticks = [](std::size_t begin, std::size_t end) {
    return 30 + (end - begin) + 100'000 * (std::max(end, change) - std::max(begin, change));
  };
  const auto by_item = chunk_ends(change + 10'000, BodyKind::by_item, ticks);
  CHECK(longest_from(0, by_item) == bh::detail::longest_chunk_by_item);
  CHECK(longest_from(change + 8192, by_item) == 1);
  const auto by_chunk = chunk_ends(change + 20'000, BodyKind::by_chunk, ticks);
  CHECK(longest_from(0, by_chunk) > 2000);
  CHECK(longest_from(change + 16'384, by_chunk) <= 2);
}

TEST_CASE("costly items at the very end are noticed while some are left to share") {
  constexpr std::size_t costly = 1000;
  for (std::size_t change = 10'000; change < 14'000; change += 97) {
    CAPTURE(change);
    const auto ticks = [&](std::size_t begin, std::size_t end) {
      return 30 + (end - begin) + 100'000 * (std::max(end, change) - std::max(begin, change));
    };
    const auto ends = chunk_ends(change + costly, BodyKind::by_item, ticks);
    CHECK(longest_from(change + costly - 200, ends) == 1);
  }
}

TEST_CASE("items that take little longer than making an accumulator are not offered") {
  const bh::detail::GrainLimits limits(bh::detail::CheckedOptions({}), BodyKind::by_item, 9000, 1);
  bh::detail::Grain caller(limits);
  caller.begin(0);
  caller.note_start(1'000'000);
  CHECK(caller.should_offer(1));
  REQUIRE(caller.is_due(1));
  caller.measure(1'020'000, 8999, limits, 300);
  bh::detail::Grain thief(limits, caller.hint());
  thief.begin(0);
  thief.note_start(1'000'000);
  for (const bh::detail::Grain& grain : {caller, thief}) {
    CHECK_FALSE(grain.should_offer(150));
    CHECK(grain.should_offer(250));
    for (std::size_t left = 1; left < 500; ++left)
      CHECK(grain.should_offer(left) == grain.should_split(left));
  }
}

TEST_CASE("a loop is split only if it takes several times as long as a steal") {
  const bh::detail::GrainLimits limits(bh::detail::CheckedOptions({}), BodyKind::by_item, 9000, 1);
  const auto splits = [&](std::size_t items, std::uint64_t ticks, std::uint64_t steal_ticks) {
    bh::detail::Grain grain(limits);
    grain.begin(0);
    REQUIRE(grain.is_due(items));
    grain.measure(ticks, 9000 - items, limits, steal_ticks);
    return grain.should_split(4000);
  };
  CHECK(splits(256, 256, 200));
  CHECK_FALSE(splits(256, 256, 800));
  CHECK_FALSE(splits(1, 400, 200));  // That may have been one cache miss.
  CHECK(splits(1, 4000, 800));
}

}  // namespace
