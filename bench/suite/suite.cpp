#include "bench/suite/suite.hpp"

#include <algorithm>
#include <regex>
#include <stdexcept>

#include "bench/suite/system.hpp"

namespace suite {
namespace {

void prepare(const Contest& contest) {
  if (contest.prepare) contest.prepare();
}

Answer answer_of(const Contest& contest, Answer returned) {
  return contest.inspect ? contest.inspect() : returned;
}

Answer run_untimed(const Contest& contest, const Side& side) {
  prepare(contest);
  return answer_of(contest, side.run(contest.repeats));
}

Answer expected_answer(const Contest& contest) {
  if (contest.expected) return *contest.expected;
  const auto serial = std::ranges::find(contest.sides, "serial", &Side::name);
  require(serial != contest.sides.end(), "a contest needs an expected answer or a serial side");
  return run_untimed(contest, *serial);
}

bench::Body checked_body(const Contest& contest, const Side& side, Answer expected) {
  return bench::Body::from_loop([&contest, &side, expected](bench::Call& call, std::size_t calls) {
    prepare(contest);
    settle();
    call.resume();
    const Answer returned = side.run(calls);
    call.pause();
    side.wind_down();
    if (side.own_time) call.set_time(side.own_time());
    const Answer answer = answer_of(contest, returned);
    require(answer == expected, side.name + " answered " + std::to_string(answer) + " instead of " +
                                    std::to_string(expected));
  });
}

}  // namespace

void require(bool holds, std::string_view otherwise) {
  if (!holds) throw std::runtime_error(std::string(otherwise));
}

Standings Row::hold(const Contest& contest) {
  const std::regex selection(setup.sides);
  std::vector<const Side*> sides;
  for (const Side& side : contest.sides) {
    if (std::regex_search(side.name, selection)) sides.push_back(&side);
  }
  if (sides.empty()) return {};
  if (setup.weighing) {
    prepare(contest);
    sides.front()->run(contest.repeats);
    sides.front()->wind_down();
    settle();
    return {};
  }

  const Answer expected = expected_answer(contest);
  std::vector<bench::Contender> contenders;
  contenders.reserve(sides.size());
  for (const Side* side : sides) {
    contenders.push_back({side->name, checked_body(contest, *side, expected)});
  }
  // The warm-up is one run of each side, which also starts its threads.
  bench::Comparison comparison = run.compare(contenders, {.time = setup.pick(300ms, 20ms, 0ms),
                                                          .warm_up = 100us,
                                                          .min_rounds = turns(),
                                                          .batch = contest.repeats,
                                                          .pin = false,
                                                          .items = contest.items});
  settle();

  Standings standings;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    Standing& standing = standings[sides[i]->name];
    standing.time = std::move(comparison.measurements[i]);
    if (contest.weigh && !setup.skip_memory && !sides[i]->own_time) {
      standing.peak_bytes = weigh(*sides[i]);
    }
  }
  return standings;
}

// Allocators keep what they once had, so only a fresh process shows what one side needs.
double Row::weigh(const Side& side) const {
  std::vector<std::string> command{"/proc/self/exe",  "--weigh",  "--filter",
                                   '^' + name_ + '$', "--sides",  '^' + side.name + '$',
                                   "--cache",         setup.cache};
  if (setup.size != Size::full) command.emplace_back(setup.pick("", "--quick", "--smoke"));
  return std::stod(output_of(command));
}

void Row::score(const Standings& standings, const std::vector<std::string>& peers, Target target,
                std::string_view label) {
  const auto find = [&](std::string_view name) {
    const auto found = standings.find(name);
    return found != standings.end() ? &found->second : nullptr;
  };
  const Standing* ours = find("bulkhead");
  if (ours == nullptr) return;
  Score result{.row = std::string(label),
               .ours = ours->time.wall_ns,
               .target = target,
               .our_peak_bytes = ours->peak_bytes};
  if (const Standing* serial = find("serial")) result.serial = serial->time.wall_ns;
  for (const std::string& name : peers) {
    const Standing* peer = find(name);
    if (peer == nullptr || (result.theirs && *result.theirs <= peer->time.wall_ns)) continue;
    result.peer = name;
    result.theirs = peer->time.wall_ns;
    result.their_peak_bytes = peer->peak_bytes;
    result.ratio = bench::ratio(peer->time, ours->time).time.median;
    result.note = ours->time.spoiled || peer->time.spoiled ? "noisy" : "";
  }
  score(std::move(result));
}

void Row::score(Score score) {
  score.row = score.row.empty() ? name_ : name_ + '/' + score.row;
  if (!score.ratio && score.ours && score.theirs) {
    const bool more_is_better = score.unit == Unit::per_second;
    score.ratio = more_is_better ? *score.ours / *score.theirs : *score.theirs / *score.ours;
  }
  scores.push_back(std::move(score));
}

void Suite::add(const std::string& name, std::function<void(Row&)> benchmark) {
  harness.add(name, [this, name, benchmark = std::move(benchmark)](bench::Run& run) {
    Row row(name, setup, run);
    benchmark(row);
    scores.insert(scores.end(), row.scores.begin(), row.scores.end());
  });
}

}  // namespace suite
