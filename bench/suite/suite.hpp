#pragma once

#include <bulkhead/bench.hpp>
#include <bulkhead/duration.hpp>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/suite/score.hpp"

namespace bh = bulkhead;
namespace bench = bulkhead::bench;
using namespace std::chrono_literals;

namespace suite {

/// The targets are set for two workers, at full size.
inline constexpr std::size_t two_workers = 2;
/// The ratio of one that is no more than 5% slower.
inline constexpr double level = 1 / 1.05;
enum class Size { full, quick, tiny };

struct Setup {
  Size size = Size::full;
  std::string sides;  ///< A regular expression: who takes part in contests.
  std::optional<std::size_t> rounds;
  bool skip_memory = false;
  bool weighing = false;  ///< This process exists to show the peak memory of one side.
  std::filesystem::path cache, checksum_program, gzip_program, backend_program;

  template <class T>
  T pick(T full, T quick, T tiny) const {
    return size == Size::full ? full : size == Size::quick ? quick : tiny;
  }
};

/// Whatever a workload computes, boiled down. Sums wrap around.
using Answer = std::uint64_t;

/// SplitMix64's finaliser: a random number for each index, the same on every side.
constexpr std::uint64_t mix(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

/// A fixed amount of work, of a few nanoseconds a step.
inline void burn(int steps) {
  Answer value = 0;
  bench::keep(value);
  for (int i = 0; i < steps; ++i) value = mix(value);
  bench::keep(value);
}

/// One way of doing a contest's work.
struct Side {
  std::string name;
  /// Does the work `repeats` times, and adds up the answers.
  std::function<Answer(std::size_t repeats)> run;
  /// For another program, which times itself: how long the last `run` took. It is not weighed.
  std::function<bh::Duration()> own_time{};
  /// After each run, untimed: hurries threads to sleep that would spin for long.
  std::function<void()> wind_down = [] {};
};

/// The same work, done by several sides in interleaved rounds. The first side is Bulkhead's.
struct Contest {
  std::vector<Side> sides;
  std::function<void()> prepare{};  ///< Before each run, untimed.
  /// For work that leaves its result in memory: reads the answer off it, untimed.
  std::function<Answer()> inspect{};
  std::optional<Answer> expected{};  ///< Of a whole run. Left out: what the side "serial" gives.
  std::size_t repeats = 1;
  double items = 0;
  bool weigh = true;  ///< Also runs each side in a process of its own, for its peak memory.
};

struct Standing {
  bench::Measurement time;
  std::optional<double> peak_bytes;
};
using Standings = std::map<std::string, Standing, std::less<>>;

/// Every peer that can stand in a compute contest.
inline std::vector<std::string> any_peer() {
  return {"onetbb", "openmp", "openmp-guided", "taskflow"};
}

/// What one benchmark works with.
class Row {
 public:
  Row(std::string name, const Setup& setup, bench::Run& run)
      : setup(setup), run(run), name_(std::move(name)) {}

  /// Times the selected sides, checking every answer.
  Standings hold(const Contest& contest);

  /// Scores the side "bulkhead" against the fastest of `peers` that took part.
  void score(const Standings& standings, const std::vector<std::string>& peers, Target target = {},
             std::string_view label = {});
  /// Adds a score, whose `row` is a label to put after this row's name.
  void score(Score score);
  void skip(std::string why) { score({.note = "skipped: " + std::move(why)}); }

  /// How often to go round, for rows that interleave their sides themselves.
  std::size_t turns() const { return setup.rounds.value_or(setup.pick<std::size_t>(5, 3, 1)); }

  const Setup& setup;
  bench::Run& run;
  std::vector<Score> scores;

 private:
  double weigh(const Side& side) const;

  std::string name_;
};

class Suite {
 public:
  explicit Suite(Setup setup) : setup(std::move(setup)) {}

  /// Names hold no character that is special in a regular expression.
  void add(const std::string& name, std::function<void(Row&)> benchmark);

  const Setup setup;
  bench::Suite harness;
  std::vector<Score> scores;  ///< Of the rows that did not fail.
};

/// Fails the row unless `holds`.
void require(bool holds, std::string_view otherwise);

/// Scores each side by its cycles for one operation, which `what` describes.
void score_cycles(Row& row, const Standings& standings, const std::string& what);

// Contests that are held at more than one size or worker count.
Contest fib_contest(std::size_t workers, int n);
Contest skynet_contest(std::size_t workers, Answer leaves);
Contest queens_contest(std::size_t workers, int n);
Contest skewed_reduce_contest(std::size_t workers, std::size_t items);
Contest sort_contest(std::size_t workers, std::size_t keys);
Contest post_contest(std::size_t jobs);
Contest sleepers_contest(std::size_t sleepers);

void add_fork_join(Suite& suite);
void add_loops(Suite& suite);
void add_data_parallel(Suite& suite);
void add_submission(Suite& suite);
void add_costs(Suite& suite);
void add_coordination(Suite& suite);
void add_scaling(Suite& suite);
void add_overload(Suite& suite);
void add_isolation(Suite& suite);
void add_profiles(Suite& suite);
void add_reads(Suite& suite);
void add_checksum(Suite& suite);
void add_gzip(Suite& suite);
void add_headers(Suite& suite);
void add_sockets(Suite& suite);
void add_datagrams(Suite& suite);
void add_pipes(Suite& suite);
void add_service(Suite& suite);

}  // namespace suite
