// Loops, reductions, sorts and scans.

#include "bench/suite/teams.hpp"

namespace suite {
namespace {

struct Even {
  explicit Even(std::size_t /*items*/) {}
  Answer operator()(std::size_t i) const { return mix(i); }
};

/// The last sixteenth of the items hold most of the work.
struct Skewed {
  explicit Skewed(std::size_t items) : first_costly(items - items / 16) {}
  Answer operator()(std::size_t i) const {
    Answer value = mix(i);
    if (i >= first_costly) {
      for (int round = 0; round < 16; ++round) value = mix(value);
    }
    return value;
  }

  std::size_t first_costly;
};

template <class Work>
std::vector<Side> loop_sides(std::size_t workers, Work work) {
  return sides_of<Bulkhead, OneTbb, OpenMp, OpenMpGuided, Taskflow, Serial>(workers, work);
}

template <class Cost>
Contest for_contest(std::size_t workers, std::size_t items) {
  const auto out = std::make_shared<std::vector<std::uint32_t>>(items);
  // Adding rather than storing shows an item that was visited twice, or missed in one repeat.
  const auto work = [out]<class Team>(Team&) {
    Team::for_each(out->size(), [data = out->data(), cost = Cost(out->size())](std::size_t i) {
      data[i] += static_cast<std::uint32_t>(cost(i));
    });
    return Answer{0};
  };
  const auto weighted_sum = [out] {
    return Serial::sum(out->size(), [&](std::size_t i) { return (2 * i + 1) * (*out)[i]; });
  };
  return {.sides = loop_sides(workers, work),
          .prepare = [out] { std::ranges::fill(*out, 0); },
          .inspect = weighted_sum,
          .items = static_cast<double>(items)};
}

template <class Cost>
Contest reduce_contest(std::size_t workers, std::size_t items) {
  const auto work = [items]<class Team>(Team&) {
    std::size_t count = items;
    bench::keep(count);  // Or a serial sum could be computed once for all the repeats.
    return Team::sum(count, Cost(count));
  };
  return {.sides = loop_sides(workers, work), .items = static_cast<double>(items)};
}

void add_loop(Suite& suite, const std::string& name, Contest (*make)(std::size_t, std::size_t)) {
  const Setup& setup = suite.setup;
  const std::vector<int> exponents =
      setup.pick<std::vector<int>>({3, 4, 5, 6, 7, 8}, {3, 5, 7}, {3});
  for (const int exponent : exponents) {
    suite.add(name + "/1e" + std::to_string(exponent), [make, exponent](Row& row) {
      std::size_t items = 1;
      for (int i = 0; i < exponent; ++i) items *= 10;
      Contest contest = make(two_workers, items);
      // A run lasts long enough for waking the threads not to count.
      const auto per_run = row.setup.pick<std::size_t>(10'000'000, 3'000'000, 2000);
      contest.repeats = std::max<std::size_t>(1, per_run / items);
      row.score(row.hold(contest), {"onetbb", "openmp", "openmp-guided"}, at_least(level));
    });
  }
}

using KeyAt = std::uint64_t (*)(std::size_t index);

Contest sort_keys(std::size_t workers, std::size_t count, KeyAt key_at) {
  const auto keys = std::make_shared<Keys>();
  const auto work = [keys]<class Team>(Team&) { return Team::sort(*keys), Answer{0}; };
  const auto refill = [=] {
    keys->resize(count);
    for (std::size_t i = 0; i < count; ++i) (*keys)[i] = key_at(i);
  };
  // The sum of the keys' hashes does not depend on their order.
  const auto hashes_if_sorted = [keys]() -> Answer {
    if (!std::ranges::is_sorted(*keys)) return 0;
    return Serial::sum(keys->size(), [&](std::size_t i) { return mix((*keys)[i]); });
  };
  return {.sides = sides_of<Bulkhead, OneTbb, Taskflow, Serial>(workers, work),
          .prepare = refill,
          .inspect = hashes_if_sorted,
          .expected = Serial::sum(count, [=](std::size_t i) { return mix(key_at(i)); }),
          .items = static_cast<double>(count)};
}

void add_sort(Suite& suite, const std::string& shape, KeyAt key_at, Target target = {}) {
  suite.add("sort/" + shape, [=](Row& row) {
    const auto count = row.setup.pick<std::size_t>(5'000'000, 1'000'000, 5000);
    row.score(row.hold(sort_keys(two_workers, count, key_at)), {"onetbb"}, target);
  });
}

void scan(Row& row) {
  Keys in(row.setup.pick<std::size_t>(10'000'000, 1'000'000, 5000)), out(in.size());
  for (std::size_t i = 0; i < in.size(); ++i) in[i] = mix(i);
  const auto work = [&]<class Team>(Team&) { return Team::scan(in, out), Answer{0}; };
  const auto weighted_sum = [&] {
    return Serial::sum(out.size(), [&](std::size_t i) { return (2 * i + 1) * out[i]; });
  };
  const Contest contest{.sides = sides_of<Bulkhead, OneTbb, Serial>(two_workers, work),
                        .prepare = [&] { std::ranges::fill(out, 0); },
                        .inspect = weighted_sum,
                        .items = static_cast<double>(in.size())};
  row.score(row.hold(contest), {"onetbb"});
}

}  // namespace

Contest skewed_reduce_contest(std::size_t workers, std::size_t items) {
  return reduce_contest<Skewed>(workers, items);
}

Contest sort_contest(std::size_t workers, std::size_t keys) {
  return sort_keys(workers, keys, mix);
}

void add_loops(Suite& suite) {
  add_loop(suite, "for/even", for_contest<Even>);
  add_loop(suite, "for/skewed", for_contest<Skewed>);
  add_loop(suite, "reduce/even", reduce_contest<Even>);
  add_loop(suite, "reduce/skewed", reduce_contest<Skewed>);
  add_sort(suite, "random", mix, at_least(1.3));
  add_sort(suite, "sorted", [](std::size_t i) { return i; });
  add_sort(suite, "reversed", [](std::size_t i) { return ~i; });
  add_sort(suite, "few-distinct", [](std::size_t i) { return mix(i) % 16; });
  suite.add("scan", scan);
}

}  // namespace suite
