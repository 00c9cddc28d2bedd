#include <CLI/CLI.hpp>
#include <clocale>
#include <csignal>
#include <iostream>

#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"
#include "tools/admin/quantities.hpp"
#include "tools/admin/routes.hpp"
#include "tools/command/commands.hpp"
#include "tools/command/json_output.hpp"

namespace bulkhead::detail::command {
namespace {

constexpr const char* overview = R"(Examples:
  bulkhead topo                     where threads would run on this host
  bulkhead top                      which pool is full, and since when
  bulkhead dump --stacks            what its threads are waiting for
  bulkhead profile                  how many cores it could use
  bulkhead advise                   what to change
  bulkhead set db max_threads=32    change it

A program is reachable once it has a bulkhead::Admin. The sockets are in
$BULKHEAD_ADMIN_DIR, or else in /tmp/bulkhead-UID.

Exit codes:
  0  done; for advise, no finding, though it may have said that it cannot tell
  1  advise found something
  2  a bad command line, or a bad file or machine for topo
  3  no such process, several to choose from, or no answer
  4  the process refused, and changed nothing
  5  the system refused: ptrace, or writing the output)";

CLI::Option* add_time(CLI::App& command, const std::string& name, Seconds& time, Seconds most,
                      const std::string& help) {
  const auto take = [&time, name, most](const std::string& text) {
    auto parsed = admin::parse_duration(text);
    if (!parsed) parsed = admin::parse_duration(text + 's');
    if (!parsed || parsed->chrono() < std::chrono::milliseconds(1) || parsed->chrono() > most) {
      throw Failure(Exit::usage, name.substr(name.find("--")) + " is " + in_quotes(text) +
                                     "; it must be a time from 1ms to " + brief(most));
    }
    time = parsed->chrono();
  };
  return command.add_option_function<std::string>(name, take, help + " [" + brief(time) + ']')
      ->type_name("TIME");
}

class CommandLine {
 public:
  explicit CommandLine(Arguments& arguments) : given_(arguments) {
    const Seconds hour{3600};
    app_.footer(overview);
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", BULKHEAD_VERSION);
    app_.add_flag("--json", given_.json, "Print JSON");

    CLI::App& topo = add("topo", run_topo, "Draw the machine and the plan, with what would hurt",
                         "  bulkhead topo --config pools.toml\n"
                         "  bulkhead topo --input 'pack:2 numa:1 l3:2 core:4 pu:2'");
    topo.add_option("-i,--input", given_.input, "An hwloc XML file or synthetic description");
    topo.add_option("-c,--config", given_.config_file, "Check this TOML file, and plan its pools");

    CLI::App& top = with_pid(add("top", run_top, "Watch pools, nodes, rings and jobs",
                                 "  bulkhead top 4711\n  bulkhead top --count 10 --json"));
    add_time(top, "-i,--interval", given_.interval, hour, "Between frames");
    top.add_option_function<int>(
           "-n,--count", [this](int count) { given_.count = count; },
           "Print this many frames plainly [1, when not on a terminal]")
        ->check(CLI::Range(1, 1'000'000'000));

    CLI::App& dump = with_pid(add("dump", run_dump, "List every thread and unfinished job",
                                  "  bulkhead dump --stacks 4711"));
    dump.add_flag("--stacks", given_.stacks, "Add native stacks; this stops each thread briefly");
    dump.add_flag("--all", given_.all_jobs, "Not just the 20 oldest jobs of each pool and stage");

    CLI::App& trace = with_pid(add("trace", run_trace, "Record a trace for Perfetto",
                                   "  bulkhead trace --for 200ms -o trace.json"));
    add_time(trace, "--for", given_.trace_for, std::chrono::milliseconds(admin::longest_trace_ms),
             "How long to record");
    trace.add_option("--events", given_.events, "How many each thread keeps [65536]")
        ->check(CLI::Range(std::size_t{1}, admin::most_trace_events));
    trace.add_option("-o,--output", given_.output, "A file, or - [bulkhead-PID-N.json]");

    CLI::App& profile =
        with_pid(add("profile", run_profile, "Measure work and span, to see how far it could scale",
                     "  bulkhead profile --for 10s 4711"));
    add_time(profile, "--for", given_.profile_for,
             std::chrono::milliseconds(admin::longest_trace_ms), "How long to measure");

    CLI::App& set = with_pid(add("set", run_set, "Change a pool's settings, all or none",
                                 "  bulkhead set db max_threads=32 when_full=reject\n"
                                 "  bulkhead set -p 4711 cpu idle_spin=20us 'cpus=[2, 3]'"),
                             "-p,--pid");
    set.add_option("POOL", given_.pool, "The pool's name")->required();
    // CLI11 would take a bare list's brackets apart, but no assignment starts with one.
    set.add_option("SETTING", given_.assignments, "KEY=VALUE, as in the config file")->required();

    with_pid(add("reload", run_reload, "Apply the process's config file again, all or none",
                 "  bulkhead reload 4711"));
    with_pid(add("settings", run_settings, "List the settings in force, and the changes so far",
                 "  bulkhead settings 4711"));

    CLI::App& advise =
        with_pid(add("advise", run_advise, "Name the bottleneck and propose settings",
                     "  bulkhead advise --for 10s --tolerable-wait 20ms"));
    add_time(advise, "--for", given_.watch_for, hour, "How long to watch");
    add_time(advise, "--tolerable-wait", given_.tolerable_wait, hour, "How long a job may queue")
        ->each([this](const std::string&) { given_.is_wait_given = true; });
  }

  Exit run(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help) {
      app_.exit(help);
      return Exit::ok;
    } catch (const CLI::ParseError& error) {
      throw Failure(Exit::usage, std::string(error.what()) + "; try --help");
    }
    if (chosen_ != nullptr) return chosen_(given_);
    std::cerr << app_.help();
    return Exit::usage;
  }

 private:
  using Run = Exit (*)(const Arguments&);

  CLI::App& add(const std::string& name, Run function, const std::string& help,
                const std::string& examples) {
    CLI::App& command = *app_.add_subcommand(name, help);
    command.footer("Examples:\n" + examples);
    command.add_flag("--json", given_.json, "Print JSON");
    command.callback([this, function] { chosen_ = function; });
    return command;
  }

  CLI::App& with_pid(CLI::App& command, const char* names = "PID,-p,--pid") {
    command.add_option(names, given_.target,
                       "PID, or PID.N if it has several runtimes [the only one]");
    return command;
  }

  CLI::App app_{"Sees inside a running Bulkhead program, and tunes it.", "bulkhead"};
  Arguments& given_;
  Run chosen_ = nullptr;
};

Exit report(const Failure& failure, bool as_json) {
  if (as_json) std::cout << json_of(failure) << std::flush;
  std::cerr << "bulkhead: " << printable(failure.what()) << '\n';
  return failure.code;
}

Exit run_program(int argc, const char* const* argv) {
  std::setlocale(LC_CTYPE, "");
  std::signal(SIGPIPE, SIG_IGN);  // The process may end in the middle of a request.
  Arguments arguments;
  try {
    return CommandLine(arguments).run(argc, argv);
  } catch (const Failure& failure) {
    return report(failure, arguments.json);
  } catch (const UsageError& error) {
    return report({Exit::usage, error.what()}, arguments.json);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::broken_pipe) return Exit::system;  // As after `| head`.
    return report({Exit::system, error.what()}, arguments.json);
  } catch (const std::exception& error) {
    return report({Exit::system, error.what()}, arguments.json);
  }
}

}  // namespace
}  // namespace bulkhead::detail::command

int main(int argc, char** argv) {
  return static_cast<int>(bulkhead::detail::command::run_program(argc, argv));
}
