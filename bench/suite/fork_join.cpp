// Recursive workloads that fork all the way down.

#include <bit>

#include "bench/suite/teams.hpp"

namespace suite {
namespace {

template <class Team>
Answer fib(int n) {
  if (n < 2) return static_cast<Answer>(n);
  return Team::both([n] { return fib<Team>(n - 1); }, [n] { return fib<Team>(n - 2); });
}

bh::Task<Answer> fib_task(int n) {
  if (n < 2) co_return static_cast<Answer>(n);
  const auto [first, second] = co_await bh::when_all(fib_task(n - 1), fib_task(n - 2));
  co_return first + second;
}

Answer fib_by_iteration(int n) {
  Answer current = 0, next = 1;
  while (n-- > 0) current = std::exchange(next, current + next);
  return current;
}

/// Adds up the numbers of the leaves of a tree in which every node has ten children.
template <class Team>
Answer skynet(Answer first, Answer leaves) {
  if (leaves == 1) return first;
  return Team::fan_out(10, [first, each = leaves / 10](int child) {
    return skynet<Team>(first + static_cast<Answer>(child) * each, each);
  });
}

bh::Task<Answer> skynet_task(Answer first, Answer leaves) {
  if (leaves == 1) co_return first;
  std::vector<bh::Task<Answer>> children;
  children.reserve(10);
  for (Answer child = 0; child < 10; ++child) {
    children.push_back(skynet_task(first + child * (leaves / 10), leaves / 10));
  }
  const std::vector<Answer> sums = co_await bh::when_all(std::move(children));
  co_return std::accumulate(sums.begin(), sums.end(), Answer{0});
}

/// Fans out with a loop, as most users would write it.
struct BulkheadLoops : Bulkhead {
  using Bulkhead::Bulkhead;

  static Answer fan_out(int count, auto f) {
    return bh::parallel_reduce(0, count, Answer{0}, std::move(f), std::plus<>());
  }
};

/// The same contest, with `run(team)` as Bulkhead's side.
template <class Run>
Contest with_our_side(Contest contest, Run run) {
  std::vector<Side> ours;
  add_side<BulkheadLoops>(ours, two_workers,
                          [run](BulkheadLoops& team, std::size_t) { return run(team); });
  contest.sides.front() = ours.front();
  return contest;
}

/// Each node gives a random share of its leaves, a sixth on average, to a random one of two
/// children.
template <class Team>
Answer unbalanced_tree(Answer seed, Answer leaves) {
  if (leaves == 1) return seed;
  const Answer random = mix(seed), draw = random >> 48;
  const Answer few = 1 + ((leaves - 1) * draw * draw >> 33);
  const Answer left = (random & 1) != 0 ? few : leaves - few;
  return Team::both(
      [random, left] { return unbalanced_tree<Team>(random, left); },
      [random, right = leaves - left] { return unbalanced_tree<Team>(~random, right); });
}

/// The squares of the next row that are attacked, as bits.
struct Board {
  unsigned all, columns = 0, rising = 0, falling = 0;

  Board with(unsigned queen) const {
    return {all, columns | queen, (rising | queen) << 1, (falling | queen) >> 1};
  }
};

template <class Team>
Answer queens(Board board) {
  if (board.columns == board.all) return 1;
  std::array<unsigned, std::tuple_size_v<Parts>> squares;
  int count = 0;
  unsigned open = board.all & ~(board.columns | board.rising | board.falling);
  for (; open != 0; open &= open - 1) squares[count++] = 1U << std::countr_zero(open);
  return Team::fan_out(count, [&](int i) { return queens<Team>(board.with(squares[i])); });
}

/// Square blocks of three matrices, for `c += a * b`.
struct Product {
  const float *a, *b;
  float* c;
  std::size_t size, stride;

  Product part(std::size_t row, std::size_t column, std::size_t term) const {
    const std::size_t half = size / 2;
    return {a + half * (row * stride + term), b + half * (term * stride + column),
            c + half * (row * stride + column), half, stride};
  }
};

constexpr std::size_t tile = 32;

// Not inlined, so that every side runs the very same instructions.
[[gnu::noinline]] void multiply_tile(const Product& product) {
  const auto [a, b, c, size, stride] = product;
  for (std::size_t i = 0; i < tile; ++i) {
    std::array<float, tile> sums{};
    for (std::size_t k = 0; k < tile; ++k) {
      for (std::size_t j = 0; j < tile; ++j) sums[j] += a[i * stride + k] * b[k * stride + j];
    }
    for (std::size_t j = 0; j < tile; ++j) c[i * stride + j] += sums[j];
  }
}

template <class Team>
Answer multiply(const Product& product) {
  if (product.size == tile) return multiply_tile(product), 0;
  for (const std::size_t term : {0, 1}) {
    Team::fan_out(4, [&](int i) { return multiply<Team>(product.part(i / 2, i % 2, term)); });
  }
  return 0;
}

void multiply_matrices(Row& row) {
  const auto size = row.setup.pick<std::size_t>(1024, 512, 128);
  // Small whole numbers, so that the sums are exact.
  std::vector<float> a(size * size), b(size * size), c(size * size);
  for (std::size_t i = 0; i < a.size(); ++i) {
    a[i] = static_cast<float>(mix(i) % 8);
    b[i] = static_cast<float>(mix(~i) % 8);
  }
  const auto work = [&]<class Team>(Team&) {
    return multiply<Team>({a.data(), b.data(), c.data(), size, size});
  };
  const auto weighted_sum = [&] {
    return Serial::sum(c.size(), [&](std::size_t i) { return mix(i) * static_cast<Answer>(c[i]); });
  };
  const Contest contest{
      .sides = sides_of<Bulkhead, OneTbb, OpenMpTasks, Taskflow, Serial>(two_workers, work),
      .prepare = [&] { std::ranges::fill(c, 0); },
      .inspect = weighted_sum};
  row.score(row.hold(contest), any_peer(), at_least(1));
}

}  // namespace

Contest fib_contest(std::size_t workers, int n) {
  const auto work = [n]<class Team>(Team&) { return fib<Team>(n); };
  return {.sides = sides_of<Bulkhead, OneTbb, Serial>(workers, work),
          .expected = fib_by_iteration(n)};
}

Contest skynet_contest(std::size_t workers, Answer leaves) {
  const auto work = [leaves]<class Team>(Team&) { return skynet<Team>(0, leaves); };
  return {.sides = sides_of<Bulkhead, OneTbb, Serial>(workers, work),
          .expected = leaves * (leaves - 1) / 2,
          .items = static_cast<double>(leaves)};
}

Contest queens_contest(std::size_t workers, int n) {
  const std::map<int, Answer> solutions{{8, 92}, {11, 2680}, {12, 14'200}, {14, 365'596}};
  const auto work = [n]<class Team>(Team&) { return queens<Team>({.all = (1U << n) - 1}); };
  return {.sides = sides_of<Bulkhead, OneTbb, OpenMpTasks, Taskflow, Serial>(workers, work),
          .expected = solutions.at(n)};
}

void add_fork_join(Suite& suite) {
  const int n = suite.setup.pick(36, 30, 15);
  suite.add("join/fib", [n](Row& row) {
    row.score(row.hold(fib_contest(two_workers, n)), {"onetbb"}, at_least(9));
  });
  const auto leaves = suite.setup.pick<Answer>(100'000'000, 1'000'000, 1000);
  suite.add("join/skynet", [leaves](Row& row) {
    row.score(row.hold(skynet_contest(two_workers, leaves)), {"onetbb"}, at_least(5));
  });
  suite.add("join/unbalanced-tree", [](Row& row) {
    const auto leaves = row.setup.pick<Answer>(10'000'000, 1'000'000, 1000);
    const auto work = [leaves]<class Team>(Team&) { return unbalanced_tree<Team>(1, leaves); };
    const Contest contest{.sides = sides_of<Bulkhead, OneTbb, Serial>(two_workers, work),
                          .items = static_cast<double>(leaves)};
    row.score(row.hold(contest), {"onetbb"}, at_least(5));
  });
  suite.add("when_all/fib", [n](Row& row) {
    const auto run = [n](Bulkhead& team) { return team.cpu.run(fib_task(n)); };
    row.score(row.hold(with_our_side(fib_contest(two_workers, n), run)), {"onetbb"}, at_least(2.5));
  });
  suite.add("when_all/skynet", [leaves](Row& row) {
    const auto run = [leaves](Bulkhead& team) { return team.cpu.run(skynet_task(0, leaves)); };
    row.score(row.hold(with_our_side(skynet_contest(two_workers, leaves), run)), {"onetbb"},
              at_least(2.5));
  });
  suite.add("reduce/skynet", [leaves](Row& row) {
    const auto run = [leaves](Bulkhead& team) {
      return team.enter([=] { return skynet<BulkheadLoops>(0, leaves); });
    };
    row.score(row.hold(with_our_side(skynet_contest(two_workers, leaves), run)), {"onetbb"},
              at_least(5));
  });
  suite.add("reduce/queens", [](Row& row) {
    const int size = row.setup.pick(14, 12, 8);
    const auto run = [size](Bulkhead& team) {
      return team.enter([=] { return queens<BulkheadLoops>({.all = (1U << size) - 1}); });
    };
    row.score(row.hold(with_our_side(queens_contest(two_workers, size), run)), any_peer(),
              at_least(1));
  });
  suite.add("join/queens", [](Row& row) {
    const Contest contest = queens_contest(two_workers, row.setup.pick(14, 12, 8));
    row.score(row.hold(contest), any_peer(), at_least(1));
  });
  suite.add("join/matmul", multiply_matrices);
}

}  // namespace suite
