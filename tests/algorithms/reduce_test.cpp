#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <functional>
#include <valarray>
#include <vector>

#include "tests/support/runtime.hpp"

namespace {

constexpr std::size_t item_count = 1000;

/// Checks the type and the value that each kind of reduction gives.
template <class Sum>
void check_reductions(Sum expected, auto identity, auto map, auto combine) {
  bh::Runtime rt{test::workers(2)};
  const bh::PartitionedArray<char> array(rt.cpu(), item_count);
  const auto check = [&](auto sum) {
    CHECK(std::same_as<decltype(sum), Sum>);
    CHECK((sum == expected));
  };
  rt.run([&] {
    check(bh::parallel_reduce(0, item_count, identity, map, combine));
    check(bh::parallel_reduce(bh::deterministic, 0, item_count, identity, map, combine));
    check(array.reduce(identity, map, combine));
  });
}

template <class T>
auto each_is(T value) {
  return [value](std::size_t) { return value; };
}

template <class T>
auto chunks_of(T value) {
  return
      [value](std::size_t begin, std::size_t end) { return value * static_cast<T>(end - begin); };
}

}  // namespace

TEST_CASE("a reduction sums in the type that combine returns, not in that of the identity") {
  check_reductions(500.0, 0, each_is(0.5), std::plus());
  check_reductions(500.0, 0, chunks_of(0.5), std::plus());
  check_reductions(500.0, 0, each_is(0.5), std::plus<double>());
  check_reductions(16'777'217'000.0, 0.0F, each_is(16'777'217.0), std::plus());
  check_reductions(std::uint64_t{10'000'000'000}, 0, chunks_of(std::uint64_t{10'000'000}),
                   std::plus());
  check_reductions(200'000, std::uint8_t{0}, each_is(std::uint8_t{200}), std::plus());
  check_reductions(1000ms, 0s, each_is(1ms), std::plus());
}

TEST_CASE("a generic combine may insist on operands of one type") {
  const auto larger = [](auto a, auto b) { return std::max(a, b); };
  check_reductions(0.5, 0, each_is(0.5), larger);
  check_reductions(0.5, 0, each_is(0.5), std::ranges::max);
  check_reductions(0.5, 0.0, [](std::size_t, std::size_t) { return 0.5F; }, larger);
  check_reductions(7U, -1, [](std::size_t, std::size_t) { return 7U; }, larger);
}

TEST_CASE("a reduction keeps the identity's type where combine returns an expression template") {
  using Pair = std::valarray<double>;
  const Pair sum = bh::Runtime{test::workers(2)}.run([] {
    return bh::parallel_reduce(0, item_count, Pair(0.0, 2), each_is(Pair{0.5, 2}), std::plus());
  });
  CHECK(sum[0] == 500);
  CHECK(sum[1] == 2000);
}

TEST_CASE("an exclusive scan sums in the output's type, whatever its initial value's") {
  const std::vector<double> halves(item_count, 0.5);
  std::vector<double> sums(item_count);
  bh::Runtime{test::workers(2)}.run(
      [&] { bh::parallel_scan(bh::exclusive, halves.begin(), halves.end(), sums.begin(), 0); });
  CHECK(sums.back() == 499.5);
}
