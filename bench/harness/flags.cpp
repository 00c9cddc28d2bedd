#include "bench/harness/flags.hpp"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>

#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

constexpr const char* measuring_group = "Measuring";

/// The number before `suffix`, if that is all of `text` and it is neither negative nor infinite.
std::optional<double> number_before(std::string_view suffix, const std::string& text) {
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  const bool fits = error == std::errc{} && std::string_view(rest, end) == suffix;
  return fits && std::isfinite(number) && number >= 0 ? std::optional(number) : std::nullopt;
}

/// From "0.5" or "0.5s".
Duration seconds_in(const std::string& text, const std::string& flag, bool may_be_zero) {
  const std::optional<double> seconds = number_before(text.ends_with('s') ? "s" : "", text);
  if (!seconds || (*seconds == 0 && !may_be_zero)) {
    throw UsageError(flag + " takes a positive number of seconds, not " + in_quotes(text));
  }
  return std::chrono::duration<double>(*seconds);
}

CLI::Option* add_text_option(CLI::App& app, const std::string& names, const std::string& type,
                             const std::string& help,
                             const std::function<void(const std::string&)>& take) {
  return app.add_option_function<std::string>(names, take, help)->type_name(type);
}

/// CLI11 gives an option the next argument, even if that is a flag.
std::string refuse_flag_as_path(const std::string& path) {
  return path.starts_with("--") ? "it needs a path, not the flag " + in_quotes(path) : "";
}

/// An empty path is more likely an unset shell variable than a wish to leave the flag out.
CLI::Option* add_path_option(CLI::App& app, const std::string& name, const std::string& type,
                             const std::string& help, auto& path) {
  return add_text_option(app, name, type, help,
                         [&path, name](const std::string& text) {
                           if (text.empty()) throw UsageError(name + " was given an empty path");
                           path = text;
                         })
      ->check(refuse_flag_as_path);
}

void define_general_flags(CLI::App& app, SuiteFlags& flags) {
  app.add_option("--filter", flags.settings.filter,
                 "Run the benchmarks whose names contain this regular expression");
  app.add_flag("--list,--benchmark_list_tests", flags.list, "Print the names and run nothing");
  app.add_option("--json,--benchmark_out", flags.out_path,
                 "Write Google Benchmark's JSON to this file, or with - in place of the table")
      ->check(refuse_flag_as_path);
  add_path_option(app, "--chart", "FILE", "Draw the sweeps into this SVG file", flags.chart_path);
  app.add_flag("--smoke,--benchmark_dry_run", flags.settings.smoke,
               "Call each body once, to show that it runs");
  app.add_flag("--quiet", flags.quiet, "Show no progress");
}

void set_min_time(bench::Settings& settings, const std::string& text) {
  if (!text.ends_with('x')) {
    settings.time = seconds_in(text, "--benchmark_min_time", true);
    return;
  }
  const double calls = number_before("x", text).value_or(0);
  if (calls < 1 || calls > 1e15 || calls != std::floor(calls)) {
    throw UsageError("--benchmark_min_time takes a number of calls such as 100x, not " +
                     in_quotes(text));
  }
  settings.batch = static_cast<std::size_t>(calls);
}

void define_measuring_flags(CLI::App& app, SuiteFlags& flags) {
  bench::Settings& settings = flags.settings;
  app.option_defaults()->group(measuring_group);
  add_text_option(app, "--time", "SECONDS", "How long to measure each body",
                  [&](const auto& text) { settings.time = seconds_in(text, "--time", false); });
  app.add_option("--rounds", settings.rounds, "Take exactly this many rounds")
      ->check(CLI::Range(1, 10'000'000));
  app.add_option("--cpu", settings.cpu, "Pin to this CPU")->check(CLI::Range(0, 8191));
  add_text_option(app, "--benchmark_min_time", "0.5s|100x",
                  "As --time, or the calls in each repetition",
                  [&](const auto& text) { set_min_time(settings, text); });
  add_text_option(app, "--benchmark_min_warmup_time", "SECONDS", "How long to warm up each body",
                  [&](const auto& text) {
                    settings.warm_up = seconds_in(text, "--benchmark_min_warmup_time", true);
                  });
  app.add_option("--benchmark_repetitions", flags.saved.layout.repetitions,
                 "Measure this many times as long, and report as many repetitions")
      ->check(CLI::Range(1, 1'000'000));
}

void define_gate_flags(CLI::App& app, SuiteFlags& flags) {
  app.option_defaults()->group("Comparing builds");
  CLI::Option* baseline = add_path_option(
      app, "--baseline", "FILE", "Compare with the results saved by --json", flags.baseline_path);
  add_path_option(app, "--against", "PROGRAM", "Compare with another build, in interleaved rounds",
                  flags.other_program)
      ->excludes(baseline);
  add_text_option(app, "--fail-if-slower", "N%", "Exit with 1 if anything is this much slower",
                  [&](const std::string& text) {
                    const std::optional<double> percent = number_before("%", text);
                    if (!percent) {
                      throw UsageError("--fail-if-slower takes a percentage such as 5%, not " +
                                       in_quotes(text));
                    }
                    flags.limit = *percent / 100;
                  });
  app.add_flag("--allow-missing", flags.allow_missing,
               "Accept results that only the other build has");
  add_text_option(app, "--timeout", "SECONDS",
                  "With --against, how long a process may go without a round (300)",
                  [&](const auto& text) { flags.timeout = seconds_in(text, "--timeout", false); });
}

std::string google_filter(const std::string& text) {
  if (text == "all") return "";
  return text.starts_with('-') ? "^(?!.*(?:" + text.substr(1) + "))" : text;
}

void add_context(SuiteFlags& flags, const std::vector<std::string>& facts) {
  for (const std::string& fact : facts) {
    const std::size_t equals = fact.find('=');
    if (equals == std::string::npos) {
      throw UsageError("--benchmark_context takes key=value, not " + in_quotes(fact));
    }
    flags.context[fact.substr(0, equals)] = fact.substr(equals + 1);
  }
}

void define_google_flags(CLI::App& app, SuiteFlags& flags) {
  app.option_defaults()->group("As in Google Benchmark");
  add_text_option(app, "--benchmark_filter", "REGEX", "As --filter; a leading - excludes",
                  [&](const auto& text) { flags.settings.filter = google_filter(text); });
  const CLI::IsMember is_format({"console", "json", "csv"});
  app.add_option("--benchmark_format", flags.shown.name, "Of the standard output")
      ->check(is_format);
  app.add_option("--benchmark_out_format", flags.saved.name, "Of --benchmark_out")
      ->check(is_format);
  app.add_option("--benchmark_time_unit", flags.saved.layout.time_unit, "Of JSON and CSV")
      ->check(CLI::IsMember({"ns", "us", "ms", "s"}));
  app.add_flag("--benchmark_report_aggregates_only", flags.saved.layout.aggregates_only,
               "Leave the repetitions out of JSON and CSV");
  app.add_flag("--benchmark_display_aggregates_only", flags.shown.layout.aggregates_only,
               "Likewise, on the standard output alone");
  app.add_option_function<std::vector<std::string>>(
         "--benchmark_context", [&](const auto& facts) { add_context(flags, facts); },
         "Facts for the report")
      ->type_name("KEY=VALUE,...")
      ->delimiter(',')
      ->take_all();
  // These have nothing to change here. As flags, they take a value only after an equals sign.
  app.add_flag(
         "--benchmark_color,--benchmark_counters_tabular,"
         "--benchmark_enable_random_interleaving,--v")
      ->group("");
}

/// Settles what depends on several flags.
void combine_flags(SuiteFlags& flags) {
  const bool compares = flags.baseline_path || flags.other_program;
  if (flags.limit && !compares) {
    throw UsageError("--fail-if-slower needs --baseline FILE or --against PROGRAM to compare with");
  }
  if (compares && flags.settings.smoke) {
    throw UsageError("--smoke measures nothing that could be compared; leave it out");
  }

  bench::Settings& settings = flags.settings;
  const RowLayout& layout = flags.saved.layout;
  settings.repetitions = layout.repetitions.value_or(1);
  if (settings.batch && !settings.rounds) settings.rounds = settings.repetitions;

  const bool shows_aggregates_only = flags.shown.layout.aggregates_only;
  flags.shown.layout = layout;
  flags.shown.layout.aggregates_only |= shows_aggregates_only;
  if (flags.out_path == "-") {
    flags.shown = flags.saved;
    flags.out_path.clear();
  }
}

/// The last first, as CLI11 takes them. It would give `--name=` the next argument as its value.
std::vector<std::string> arguments_of(int argc, const char* const* argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string argument = argv[i];
    if (argument.starts_with("--") && argument.find('=') == argument.size() - 1) {
      argument.pop_back();
      arguments.emplace_back();
    }
    arguments.push_back(std::move(argument));
  }
  return arguments;
}

}  // namespace

std::optional<SuiteFlags> parse_suite_flags(int argc, const char* const* argv) {
  CLI::App app(
      "Runs benchmarks. Exits with 1 if one of them or the gate fails, and with 2 if they could "
      "not be run or compared.",
      argc > 0 ? argv[0] : "");
  app.option_defaults()->take_last();
  SuiteFlags flags;
  define_general_flags(app, flags);
  define_measuring_flags(app, flags);
  define_gate_flags(app, flags);
  define_google_flags(app, flags);
  try {
    app.parse(arguments_of(argc, argv));
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  }
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group() == measuring_group && !option->empty()) {
      flags.measuring_flags.push_back(option->get_name() + '=' + option->results().back());
    }
  }
  combine_flags(flags);
  return flags;
}

}  // namespace bulkhead::detail
