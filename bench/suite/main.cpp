#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "bench/suite/suite.hpp"
#include "bench/suite/system.hpp"
#include "runtime/base/text.hpp"

namespace suite {
namespace {

using Json = nlohmann::ordered_json;

struct Flags {
  Setup setup;
  std::string filter, json_path;
  bool list = false;
};

void define_flags(CLI::App& app, Flags& flags) {
  Setup& setup = flags.setup;
  app.add_option("--filter", flags.filter, "Run the rows whose names contain this expression");
  app.add_option("--sides", setup.sides, "Of a contest's sides, run those that contain this one");
  app.add_flag("--list", flags.list, "Print the rows' names and run nothing");
  CLI::Option* quick = app.add_flag_callback(
      "--quick", [&] { setup.size = Size::quick; }, "Smaller inputs and fewer rounds");
  app.add_flag_callback(
         "--smoke", [&] { setup.size = Size::tiny; }, "Tiny inputs, only to check the answers")
      ->excludes(quick);
  app.add_option("--rounds", setup.rounds, "Take exactly this many rounds")
      ->check(CLI::Range(1, 100'000));
  app.add_flag("--no-memory", setup.skip_memory, "Do not rerun each side for its peak memory");
  app.add_option("--json", flags.json_path, "Write the results to this file too");
  app.add_option("--cache", setup.cache, "Keep generated input files in this folder")
      ->capture_default_str();
  app.add_option("--checksum", setup.checksum_program, "The bulkhead-checksum program")
      ->capture_default_str();
  app.add_option("--gzip", setup.gzip_program, "The bulkhead-gzip program")->capture_default_str();
  app.add_option("--backend", setup.backend_program, "The bulkhead-backend program")
      ->capture_default_str();
  app.add_flag("--weigh", setup.weighing)->group("");
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json to_json(const Score& score) {
  constexpr std::array units{"ns", "cycles", "bytes", "per_second", "percent"};
  return {{"row", score.row},
          {"unit", units.at(static_cast<std::size_t>(score.unit))},
          {"ours", or_null(score.ours)},
          {"peer", score.peer},
          {"theirs", or_null(score.theirs)},
          {"ratio", or_null(score.ratio)},
          {"least_ratio", or_null(score.target.least_ratio)},
          {"ceiling", or_null(score.target.ceiling)},
          {"met", or_null(score.met())},
          {"serial", or_null(score.serial)},
          {"our_peak_bytes", or_null(score.our_peak_bytes)},
          {"their_peak_bytes", or_null(score.their_peak_bytes)},
          {"note", score.note}};
}

/// The harness's document, with the summary under "scores".
void save(const std::string& path, const bench::Report& report, const std::vector<Score>& scores) {
  std::stringstream text;
  bench::write_json(text, report);
  Json document = Json::parse(text);
  Json& list = document["scores"] = Json::array();
  for (const Score& score : scores) list.push_back(to_json(score));
  std::ofstream file(path);
  file << document.dump(2, ' ', true, Json::error_handler_t::replace) << '\n';
  require(file.flush().good(), "cannot write " + path);
}

int execute(const Flags& flags) {
  Suite suite(flags.setup);
  const Setup& setup = suite.setup;
  for (const auto add :
       {add_fork_join, add_loops, add_data_parallel, add_submission, add_costs, add_coordination,
        add_reads, add_isolation, add_overload, add_profiles, add_scaling, add_checksum, add_gzip,
        add_headers, add_sockets, add_datagrams, add_pipes, add_service}) {
    add(suite);
  }
  suite.harness.set_context("size", setup.pick("full", "quick", "smoke"));

  const std::vector<std::string> names = suite.harness.list(flags.filter);
  require(!names.empty(), "no row matches \"" + flags.filter + "\"; try --list");
  if (flags.list) {
    for (const std::string& name : names) std::cout << name << '\n';
    return 0;
  }
  // Fails now rather than after a long run. Appending spares the old results until there are new.
  require(flags.json_path.empty() || std::ofstream(flags.json_path, std::ios::app).good(),
          "cannot write " + flags.json_path);

  const auto progress = [](std::string_view name, std::size_t number, std::size_t total) {
    std::cerr << '[' << number << '/' << total << "] " << name << '\n';
  };
  bench::Report report =
      suite.harness.run({.filter = flags.filter, .rounds = setup.rounds, .progress = progress});
  report.skips.clear();  // Rows that keep their own time have scores, but no measurements.
  if (setup.weighing) {
    std::cout << std::fixed << peak_resident_bytes() << '\n';
  } else {
    std::cout << report << '\n';
    print_summary(std::cout, suite.scores);
    if (setup.size != Size::full) std::cout << "The targets are meant for the full sizes.\n";
  }
  if (!flags.json_path.empty()) save(flags.json_path, report, suite.scores);
  for (const auto& [name, message] : report.failures) {
    std::cerr << "FAILED " << name << ": " << bh::detail::printable(message) << '\n';
  }
  return report.failures.empty() ? 0 : 1;
}

}  // namespace
}  // namespace suite

int main(int argc, char** argv) {
  CLI::App app(
      "Measures Bulkhead beside its peers. Exits with 1 if a row fails or answers wrongly.");
  try {
    // This program is BUILD/bench/suite/bulkhead-suite.
    const auto build = std::filesystem::canonical("/proc/self/exe").parent_path() / "../..";
    suite::Flags flags;
    flags.setup.cache = (build / "bench-cache").lexically_normal();
    flags.setup.checksum_program =
        (build / "examples/checksum/bulkhead-checksum").lexically_normal();
    flags.setup.gzip_program = (build / "examples/gzip/bulkhead-gzip").lexically_normal();
    flags.setup.backend_program = (build / "examples/backend/bulkhead-backend").lexically_normal();
    suite::define_flags(app, flags);
    app.parse(argc, argv);
    return suite::execute(flags);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const std::exception& error) {
    std::cerr << "error: " << bh::detail::printable(error.what()) << '\n';
    return 2;
  }
}
