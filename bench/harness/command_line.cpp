#include <CLI/CLI.hpp>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <system_error>

#include "bench/harness/output.hpp"
#include "bulkhead/bench/suite.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead::bench {
namespace {

struct Flags {
  Settings settings;
  std::string json_path;
  bool list = false, quiet = false;
};

// The --benchmark_ spellings are the ones that compare.py passes when it runs a program itself.
void define_flags(CLI::App& app, Flags& flags) {
  Settings& settings = flags.settings;
  app.add_option("--filter,--benchmark_filter", settings.filter,
                 "Run the benchmarks whose names contain this regular expression");
  app.add_flag("--list", flags.list, "Print the names and run nothing");
  app.add_option("--json,--benchmark_out", flags.json_path,
                 "Write Google Benchmark's JSON to this file, or with - in place of the table");
  const auto set_time = [&](double seconds) {
    if (!(seconds > 0)) throw UsageError("--time takes a positive number of seconds");
    settings.time = std::chrono::duration<double>(seconds);
  };
  app.add_option_function<double>("--time", set_time, "Seconds to measure each body for");
  app.add_option("--rounds", settings.rounds, "Take exactly this many rounds")
      ->check(CLI::Range(1, 10'000'000));
  app.add_option("--cpu", settings.cpu, "Pin to this CPU")->check(CLI::Range(0, 8191));
  app.add_flag("--smoke", settings.smoke, "Call each body once, to show that it runs");
  app.add_flag("--quiet", flags.quiet, "Show no progress");
  app.add_flag("--benchmark_display_aggregates_only")->group("");
}

void show_progress(std::string_view name, std::size_t number, std::size_t total) {
  std::cerr << '[' << number << '/' << total << "] " << detail::terminal_text(name) << '\n';
}

void check_written(const std::ostream& out, const std::string& path) {
  if (!out) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

int execute(const Suite& suite, Flags flags) {
  const std::vector<std::string> names = suite.list(flags.settings.filter);
  if (names.empty()) {
    throw UsageError("no benchmark matches \"" + flags.settings.filter + "\"; try --list");
  }
  if (flags.list) {
    for (const std::string& name : names) std::cout << detail::terminal_text(name) << '\n';
    return 0;
  }

  const std::string& path = flags.json_path;
  const bool to_file = !path.empty() && path != "-";
  // Fails now rather than after a long run. Appending spares the old results until there are new.
  if (to_file) check_written(std::ofstream(path, std::ios::app), path);

  if (!flags.quiet) flags.settings.progress = show_progress;
  const Report report = suite.run(flags.settings);
  if (path == "-") {
    write_json(std::cout, report);
  } else {
    std::cout << detail::headline(report.build) << "\n\n" << report;
  }
  if (to_file) {
    std::ofstream file(path);
    write_json(file, report);
    file.close();
    check_written(file, path);
  }
  check_written(std::cout.flush(), "the standard output");
  return report.failures.empty() ? 0 : 1;
}

}  // namespace

int Suite::main(int argc, const char* const* argv) const {
  constexpr int could_not_run = 2;
  CLI::App app("Runs benchmarks. Exits with 1 if one of them fails.");
  Flags flags;
  define_flags(app, flags);
  try {
    app.parse(argc, argv);
    return execute(*this, flags);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const std::exception& error) {
    std::cerr << "error: " << detail::terminal_text(error.what()) << '\n';
    return could_not_run;
  }
}

}  // namespace bulkhead::bench
