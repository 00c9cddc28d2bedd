// Everyday data-parallel programs, beside oneTBB.

#include <atomic>
#include <string>

#include "bench/suite/data_teams.hpp"

namespace suite {
namespace {

using Counts = std::vector<std::uint32_t>;

template <class Work>
std::vector<Side> data_sides(Work work) {
  return sides_of<BulkheadData, OneTbbData, SerialData>(two_workers, work);
}

/// For work that is called from the main thread, and finds its own way to the workers.
template <class Work>
std::vector<Side> outside_sides(Work work) {
  std::vector<Side> sides;
  const auto run = [work](auto& team, std::size_t /*repeats*/) { return work(team); };
  add_side<BulkheadData>(sides, two_workers, run);
  add_side<OneTbbData>(sides, two_workers, run);
  add_side<SerialData>(sides, two_workers, run);
  return sides;
}

void score_beside_tbb(Row& row, Contest contest, Target target = at_least(level)) {
  contest.weigh = false;
  row.score(row.hold(contest), {"onetbb"}, target);
}

/// Each of `calls` enters the team from the main thread. For work so short that a hand-off would be
/// most of it.
template <class Work>
std::vector<Side> entering_sides(Work work, std::size_t calls = 1) {
  return outside_sides([=]<class Team>(Team& team) {
    const auto once = [&] { return work(team); };
    Answer sum = 0;
    for (std::size_t call = 0; call < calls; ++call) {
      if constexpr (std::is_same_v<Team, BulkheadData>) {
        sum += team.cpu.enter(once);
      } else {
        sum += team.enter(once);
      }
    }
    return sum;
  });
}

Answer digest(const auto& items) {
  return Serial::sum(items.size(),
                     [&](std::size_t i) { return (2 * i + 1) * static_cast<Answer>(items[i]); });
}

Answer stir(Answer value, int rounds) {
  while (rounds-- > 0) value = mix(value);
  return value;
}

Counts random_counts(std::size_t size, std::uint32_t below) {
  Counts counts(size);
  for (std::size_t i = 0; i < size; ++i) counts[i] = static_cast<std::uint32_t>(mix(i) % below);
  return counts;
}

/// Each node has `degree` edges.
struct Graph {
  std::size_t size() const { return edges.size() / degree; }
  std::span<const std::uint32_t> neighbours(std::size_t node) const {
    return {&edges[node * degree], degree};
  }

  std::size_t degree;
  Counts edges;
};

Graph random_graph(std::uint32_t nodes) {
  return {8, random_counts(8 * std::size_t{nodes}, nodes)};
}

/// A search of it has many short levels.
Graph narrow_grid(std::uint32_t nodes) {
  constexpr std::uint32_t width = 200;
  Graph grid{4, {}};
  for (std::uint32_t node = 0; node < nodes; ++node) {
    grid.edges.insert(
        grid.edges.end(),
        {node % width != 0 ? node - 1 : node, (node + 1) % width != 0 ? node + 1 : node,
         node >= width ? node - width : node, node + width < nodes ? node + width : node});
  }
  return grid;
}

/// For each node, zero until a search reaches it.
class Marks : public std::vector<std::atomic<std::uint32_t>> {
 public:
  using vector::vector;

  bool try_set(std::uint32_t node, std::uint32_t mark) {
    std::uint32_t none = 0;
    return (*this)[node].load(std::memory_order_relaxed) == 0 &&
           (*this)[node].compare_exchange_strong(none, mark, std::memory_order_relaxed);
  }

  Contest contest(std::vector<Side> sides) {
    const auto reset = [this] {
      for (auto& mark : *this) mark.store(&mark == data() ? 1 : 0, std::memory_order_relaxed);
    };
    return {
        .sides = std::move(sides), .prepare = reset, .inspect = [this] { return digest(*this); }};
  }
};

void breadth_first(Row& row, Graph (*make)(std::uint32_t)) {
  const Graph graph = make(row.setup.pick<std::uint32_t>(1'000'000, 200'000, 2000));
  Marks levels(graph.size());
  const auto work = [&]<class Team>(Team&) {
    typename Team::template Local<Counts> reached;
    Counts frontier{0};
    for (std::uint32_t depth = 2; !frontier.empty(); ++depth) {
      Team::chunks(frontier.size(), [&](std::size_t begin, std::size_t end) {
        for (Counts& own = reached.local(); begin != end; ++begin) {
          for (const std::uint32_t next : graph.neighbours(frontier[begin])) {
            if (levels.try_set(next, depth)) own.push_back(next);
          }
        }
      });
      frontier.clear();
      for (Counts& own : reached)
        frontier.insert(frontier.end(), own.begin(), own.end()), own.clear();
    }
    return Answer{0};
  };
  score_beside_tbb(row, levels.contest(data_sides(work)));
}

void work_list(Row& row) {
  const Graph graph = random_graph(row.setup.pick<std::uint32_t>(200'000, 50'000, 2000));
  Marks seen(graph.size());
  const auto work = [&]<class Team>(Team&) {
    Team::feed(std::uint32_t{0}, [&](std::uint32_t node, auto add) {
      for (const std::uint32_t next : graph.neighbours(node)) {
        if (seen.try_set(next, 1)) add(next);
      }
    });
    return Answer{0};
  };
  score_beside_tbb(row, seen.contest(data_sides(work)), at_least(1.5));
}

/// The table of a longest common subsequence, in tiles that each need the one above and the one to
/// the left.
struct Wavefront {
  // Not inlined, so that every side runs the very same instructions.
  [[gnu::noinline]] void fill(std::size_t down, std::size_t across) {
    for (std::size_t i = down * tile + 1; i <= (down + 1) * tile; ++i) {
      std::int16_t* own = &cells[i * (size + 1)];
      const std::int16_t* above = own - (size + 1);
      for (std::size_t j = across * tile + 1; j <= (across + 1) * tile; ++j) {
        const auto diagonal =
            static_cast<std::int16_t>(above[j - 1] + (text[i - 1] == text[size + j - 1]));
        own[j] = std::max({diagonal, above[j], own[j - 1]});
      }
    }
  }

  void run(std::size_t down, std::size_t across, const auto& spawn) {
    fill(down, across);
    for (const auto& [i, j] : {std::pair(down + 1, across), std::pair(down, across + 1)}) {
      if (i == tiles || j == tiles || (i != 0 && j != 0 && arrivals[i * tiles + j]++ == 0))
        continue;
      spawn([this, i = i, j = j, &spawn] { run(i, j, spawn); });
    }
  }

  std::size_t size, tile, tiles = size / tile;
  Counts text = random_counts(2 * size, 4);
  std::vector<std::int16_t> cells = std::vector<std::int16_t>((size + 1) * (size + 1));
  std::vector<std::atomic<int>> arrivals = std::vector<std::atomic<int>>(tiles * tiles);
};

void wavefront(Row& row, std::size_t tile) {
  Wavefront table{.size = row.setup.pick<std::size_t>(3072, 1024, 128), .tile = tile};
  const auto work = [&]<class Team>(Team&) {
    Team::spawning([&](const auto& spawn) { table.run(0, 0, spawn); });
    return static_cast<Answer>(table.cells.back());
  };
  const auto reset = [&] {
    std::ranges::fill(table.cells, 0);
    for (std::atomic<int>& count : table.arrivals) count = 0;
  };
  score_beside_tbb(row, {.sides = data_sides(work), .prepare = reset}, at_least(1.5));
}

/// For work that fills `out`.
template <class Work>
Contest filling(Counts& out, Work work) {
  return {.sides = data_sides([work](auto& team) { return work(team), Answer{0}; }),
          .prepare = [&out] { std::ranges::fill(out, 0); },
          .inspect = [&out] { return digest(out); }};
}

void transpose(Row& row) {
  const auto size = row.setup.pick<std::size_t>(2048, 1024, 50);
  const Counts in = random_counts(size * size, 1000);
  Counts out(in.size());
  score_beside_tbb(
      row, filling(out, [&]<class Team>(Team&) {
        Team::tiles(size, [from = in.data(), to = out.data(), size](std::size_t i, std::size_t j) {
          to[j * size + i] = from[i * size + j];
        });
      }));
}

void histogram(Row& row, std::size_t items, std::uint32_t bins) {
  const Counts keys = random_counts(row.setup.pick<std::size_t>(items, items, 3000), bins);
  const auto add = [&](Counts& table, std::size_t begin, std::size_t end) {
    while (begin != end) ++table[keys[begin++]];
  };
  const auto merge = [](Counts& table, Counts&& later) {
    std::ranges::transform(table, later, table.begin(), std::plus());
  };
  Counts out;
  const auto work = [&]<class Team>(Team&) {
    out = Team::fold(keys.size(), [=] { return Counts(bins); }, add, merge);
    return Answer{0};
  };
  score_beside_tbb(row, {.sides = entering_sides(work),
                         .prepare = [&] { out = {}; },
                         .inspect = [&] { return digest(out); }});
}

void costly_set_up(Row& row) {
  Counts out(20'000);
  score_beside_tbb(row, filling(out, [&]<class Team>(Team&) {
                     Team::chunks(out.size(), [&](std::size_t begin, std::size_t end) {
                       burn(10'000);
                       for (; begin != end; ++begin)
                         out[begin] = static_cast<std::uint32_t>(stir(begin, 5));
                     });
                   }));
}

void costly_cluster(Row& row) {
  Counts out(row.setup.pick<std::size_t>(4'000'000, 400'000, 3000));
  const int rounds = row.setup.pick(50'000, 5000, 10);
  score_beside_tbb(row, filling(out, [&]<class Team>(Team&) {
                     const auto chunk = [&, first = out.size() / 3](std::size_t begin,
                                                                    std::size_t end) {
                       for (; begin != end; ++begin) {
                         if (begin - first < 400)
                           out[begin] = static_cast<std::uint32_t>(stir(begin, rounds));
                       }
                     };
                     Team::chunks(out.size(), chunk, 64);
                   }));
}

void filter(Row& row) {
  const Counts in =
      random_counts(row.setup.pick<std::size_t>(10'000'000, 1'000'000, 3000), 1 << 30);
  Counts out(in.size());
  score_beside_tbb(row, filling(out, [&]<class Team>(Team&) {
                     Team::filter(in, out, [](std::uint32_t item) { return item % 16 == 0; });
                   }));
}

void early_match(Row& row) {
  Counts in(row.setup.pick<std::size_t>(20'000'000, 2'000'000, 3000), 1);
  in[in.size() / 100] = 0;
  const auto work = [&]<class Team>(Team&) {
    return Team::find(in, [](std::uint32_t item) { return item == 0; });
  };
  score_beside_tbb(row, {.sides = entering_sides(work)});
}

void pipeline(Row& row, int rounds) {
  const auto count =
      static_cast<std::size_t>(row.setup.pick(15'000'000, 3'000'000, 60'000) / rounds);
  const auto work = [=](auto& team) {
    Answer next = 0, sum = 0;
    team.pipeline(
        count, [&] { return next++; }, [=](Answer item) { return stir(item, rounds); },
        [&](Answer item) { sum = sum * 31 + item; });
    return sum;
  };
  score_beside_tbb(row, {.sides = outside_sides(work), .items = static_cast<double>(count)});
}

void short_loops_from_main(Row& row) {
  Counts out(20'000);
  const auto work = [&]<class Team>(Team&) {
    Team::chunks(out.size(), [data = out.data()](std::size_t begin, std::size_t end) {
      for (; begin != end; ++begin)
        data[begin] = data[begin] * 3 + static_cast<std::uint32_t>(begin);
    });
    return Answer{0};
  };
  Contest contest = filling(out, work);
  contest.sides = entering_sides(work, row.setup.pick<std::size_t>(2000, 500, 3));
  score_beside_tbb(row, contest);
}

/// Sorts a fresh copy of `input` in each run. `hash` must tell the items apart.
template <class Item>
void sorting(Row& row, const std::vector<Item>& input, auto hash, auto sort) {
  std::vector<Item> items;
  const auto work = [&](auto& team) { return sort(team, items), Answer{0}; };
  const auto inspect = [&] { return digest(items | std::views::transform(hash)); };
  score_beside_tbb(
      row, {.sides = data_sides(work), .prepare = [&] { items = input; }, .inspect = inspect});
}

std::vector<std::string> addresses(const Setup& setup) {
  std::vector<std::string> all(setup.pick<std::size_t>(300'000, 50'000, 3000));
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i] = "https://host.example/" + std::to_string(100'000 + mix(i) % 900'000) + '/' +
             std::to_string(i);
  }
  return all;
}

/// oneTBB has no stable sort, so this stands in for one. The items end in `to`, and start there if
/// `is_in_to`, or else in `from`.
template <class Team, class Item>
void merge_sort(std::span<Item> from, std::span<Item> to, bool is_in_to, auto less) {
  if (from.size() <= 8) {
    if (!is_in_to) std::ranges::move(from, to.begin());
    for (auto next = to.begin(); next != to.end(); ++next) {
      std::rotate(std::upper_bound(to.begin(), next, *next, less), next, next + 1);
    }
    return;
  }
  const std::size_t half = from.size() / 2;
  const auto low = [&] {
    return merge_sort<Team>(to.first(half), from.first(half), !is_in_to, less), Answer{0};
  };
  const auto high = [&] {
    return merge_sort<Team>(to.subspan(half), from.subspan(half), !is_in_to, less), Answer{0};
  };
  from.size() < 2048 ? Serial::both(low, high) : Team::both(low, high);
  const std::move_iterator first(from.data());
  const auto middle = first + static_cast<std::ptrdiff_t>(half);
  std::merge(first, middle, middle, first + std::ssize(from), to.begin(), less);
}

void stable_sort_strings(Row& row) {
  const auto less = [](const std::string& one, const std::string& other) {
    return one.compare(0, 26, other, 0, 26) < 0;
  };
  sorting(row, addresses(row.setup), std::hash<std::string>(),
          [=]<class Team>(Team&, std::vector<std::string>& items) {
            if constexpr (std::is_same_v<Team, BulkheadData>) {
              bh::parallel_stable_sort(items.begin(), items.end(), less);
            } else {
              std::vector<std::string> spare(items.size());
              merge_sort<Team, std::string>(spare, items, true, less);
            }
          });
}

void sort_strings(Row& row) {
  sorting(row, addresses(row.setup), std::hash<std::string>(),
          []<class Team>(Team&, auto& items) { Team::sort_by(items, std::less<>()); });
}

void sort_records(Row& row) {
  using Record = std::array<Answer, 32>;
  std::vector<Record> records(row.setup.pick<std::size_t>(200'000, 50'000, 1000));
  for (std::size_t i = 0; i < records.size(); ++i)
    records[i].front() = mix(i), records[i].back() = i;
  sorting(
      row, records, [](const Record& record) { return record.back(); },
      []<class Team>(Team&, auto& items) {
        Team::sort_by(items,
                      [](const Record& one, const Record& other) { return one[0] < other[0]; });
      });
}

}  // namespace

void add_data_parallel(Suite& suite) {
  suite.add("data/bfs/random", [](Row& row) { breadth_first(row, random_graph); });
  suite.add("data/bfs/grid", [](Row& row) { breadth_first(row, narrow_grid); });
  suite.add("data/work-list", work_list);
  suite.add("data/wavefront/64", [](Row& row) { wavefront(row, 64); });
  suite.add("data/wavefront/8", [](Row& row) { wavefront(row, 8); });
  suite.add("data/transpose", transpose);
  suite.add("data/histogram/many-items", [](Row& row) { histogram(row, 1'000'000, 65'536); });
  suite.add("data/histogram/many-bins", [](Row& row) { histogram(row, 3000, 262'144); });
  suite.add("data/set-up", costly_set_up);
  suite.add("data/cluster", costly_cluster);
  suite.add("data/filter", filter);
  suite.add("data/find", early_match);
  suite.add("data/pipeline/1us", [](Row& row) { pipeline(row, 300); });
  suite.add("data/pipeline/100us", [](Row& row) { pipeline(row, 30'000); });
  suite.add("data/from-main", short_loops_from_main);
  suite.add("data/stable-sort", stable_sort_strings);
  suite.add("data/sort/strings", sort_strings);
  suite.add("data/sort/records", sort_records);
}

}  // namespace suite
