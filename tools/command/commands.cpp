#include "tools/command/commands.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <iomanip>
#include <sstream>
#include <thread>

#include "runtime/base/text.hpp"
#include "tools/admin/system.hpp"
#include "tools/command/client.hpp"
#include "tools/command/json_output.hpp"
#include "tools/command/observe.hpp"
#include "tools/command/terminal.hpp"

namespace bulkhead::detail::command {
namespace {

using Steady = std::chrono::steady_clock;

Steady::time_point in(Seconds time) {
  return Steady::now() + std::chrono::duration_cast<Steady::duration>(time);
}

void write_to(std::FILE* file, const std::string& name, std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file) != text.size() || std::fflush(file) != 0) {
    admin::fail("cannot write " + name);
  }
}

void print(std::string_view text) { write_to(stdout, "the output", text); }

template <class Message>
Message decoded(const std::string& json) {
  Message message;
  admin::decode(json, message);
  return message;
}

std::string change_text(const Change& change) {
  return "pool " + quoted_name(change.pool) + ": " + change.key + ' ' + change.before + " -> " +
         change.after + '\n';
}

Exit print_changes(const Arguments& arguments, const std::string& reply) {
  std::string text;
  for (const Change& change : decoded<admin::Changes>(reply).changes) text += change_text(change);
  print(arguments.json ? reply : text.empty() ? "Nothing changed.\n" : text);
  return Exit::ok;
}

std::string record_for(const Client& client, const std::string& path, Seconds time,
                       Client::Parameters parameters = {}) {
  const auto length = std::chrono::ceil<std::chrono::milliseconds>(time);
  parameters.emplace("ms", std::to_string(length.count()));
  return client.post(path, parameters,
                     std::chrono::ceil<std::chrono::seconds>(length) + std::chrono::seconds(60));
}

/// Threads that are in the same place share one stack.
std::string stacks_text(const std::vector<Stack>& stacks) {
  std::vector<std::pair<std::string, std::string>> groups;
  for (const Stack& stack : stacks) {
    std::ostringstream frames;
    if (stack.frames.empty()) frames << "  " << stack.problem << '\n';
    for (const Frame& frame : stack.frames) {
      frames << "  #" << std::left << std::setw(3) << &frame - stack.frames.data();
      if (frame.function.empty()) frames << "0x" << std::hex << frame.address << std::dec;
      frames << clipped(frame.function, 160) << " ("
             << (frame.source.empty() ? frame.module : frame.source) << ")\n";
    }
    const std::string thread = stack.name + " [" + std::to_string(stack.thread) + ']';
    const auto same = std::ranges::find(groups, frames.str(), [](auto& g) { return g.second; });
    if (same != groups.end()) {
      same->first += ", " + thread;
    } else {
      groups.emplace_back(thread, frames.str());
    }
  }
  std::string text;
  for (const auto& [threads, frames] : groups) {
    text += '\n' + wrapped(threads + ':', 0);
    text += frames;
  }
  return text;
}

void top_in_terminal(const Client& client, const Arguments& arguments) {
  View view(client.snapshot());
  const Terminal terminal;
  Steady::time_point next = in(std::min(arguments.interval, Seconds(0.25)));
  while (true) {
    terminal.show(view.draw(terminal.screen()));
    const Terminal::Event event = terminal.wait(next);
    if (event == Terminal::Event::quit) return;
    if (event == Terminal::Event::redraw) continue;
    view.add(client.snapshot());
    next = in(arguments.interval);
  }
}

}  // namespace

Exit run_topo(const Arguments& arguments) {
  const Survey found = survey(arguments.input, arguments.config_file);
  print(arguments.json ? json_of(found) : survey_text(found));
  return Exit::ok;
}

Exit run_top(const Arguments& arguments) {
  const Client client(arguments.target);
  if (!arguments.json && !arguments.count && Terminal::is_present()) {
    top_in_terminal(client, arguments);
    return Exit::ok;
  }
  View view(client.snapshot());
  for (std::size_t frame = 0; frame < arguments.count.value_or(1); ++frame) {
    std::this_thread::sleep_for(arguments.interval);
    const std::string status = client.get("/status");
    view.add(decoded<admin::Snapshot>(status));
    if (arguments.json) {
      print(json_of(view.earlier(), status));
      continue;
    }
    std::string text = frame == 0 ? "" : "\n";
    // Wide enough that no name is cut.
    for (const std::string& line : view.draw({.columns = 2000, .rows = SIZE_MAX})) {
      text.append(line).append("\n");
    }
    print(text);
  }
  return Exit::ok;
}

Exit run_dump(const Arguments& arguments) {
  const Client client(arguments.target);
  const std::string reply =
      arguments.all_jobs ? client.get("/dump") : client.get("/dump", {{"jobs", "20"}});
  if (arguments.json) {
    print(arguments.stacks ? json_with_stacks(reply, native_stacks(client.endpoint().pid)) : reply);
    return Exit::ok;
  }
  const auto listing = decoded<admin::Listing>(reply);
  std::ostringstream text;
  text << listing.dump;
  if (listing.jobs_left_out != 0) {
    text << "... and " << listing.jobs_left_out << " younger jobs, which --all lists\n";
  }
  print(text.str());
  if (arguments.stacks) print(stacks_text(native_stacks(client.endpoint().pid)));
  return Exit::ok;
}

Exit run_trace(const Arguments& arguments) {
  const Client client(arguments.target);
  const auto record = [&] {
    return record_for(client, "/trace", arguments.trace_for,
                      {{"events", std::to_string(arguments.events)}});
  };
  if (arguments.output == "-") {
    print(record());
    return Exit::ok;
  }
  std::string path = arguments.output;
  // Without a name from the user, no earlier trace is overwritten.
  for (int n = 1; arguments.output.empty() && (n == 1 || ::access(path.c_str(), F_OK) == 0); ++n) {
    path = "bulkhead-" + client.name() + '-' + std::to_string(n) + ".json";
  }
  const std::string trace = record();
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "w"),
                                                             std::fclose);
  if (!file) admin::fail("cannot write " + in_quotes(path));
  write_to(file.get(), in_quotes(path), trace);
  print(arguments.json ? json_of_trace(path, trace.size())
                       : "Wrote " + std::to_string(trace.size()) + " bytes to " + printable(path) +
                             ", for https://ui.perfetto.dev\n");
  return Exit::ok;
}

Exit run_profile(const Arguments& arguments) {
  const std::string reply = record_for(Client(arguments.target), "/profile", arguments.profile_for);
  std::ostringstream text;
  text << decoded<Profile>(reply);
  print(arguments.json ? reply : text.str());
  return Exit::ok;
}

Exit run_set(const Arguments& arguments) {
  Client::Parameters parameters{{"pool", arguments.pool}};
  for (const std::string& assignment : arguments.assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == assignment.size()) {
      throw Failure(Exit::usage, in_quotes(assignment) + " is not KEY=VALUE");
    }
    parameters.emplace(assignment.substr(0, equals), assignment.substr(equals + 1));
  }
  return print_changes(arguments, Client(arguments.target).post("/set", parameters));
}

Exit run_reload(const Arguments& arguments) {
  return print_changes(arguments, Client(arguments.target).post("/reload"));
}

Exit run_settings(const Arguments& arguments) {
  const Client client(arguments.target);
  const admin::Snapshot snapshot = client.snapshot();
  const std::string changes = client.get("/changes");
  if (arguments.json) {
    print(json_of_settings(snapshot, changes));
    return Exit::ok;
  }
  std::ostringstream text;
  for (const admin::PoolSettings& pool : snapshot.settings) {
    text << "pool " << quoted_name(pool.pool) << '\n';
    for (const Setting& setting : pool.settings) {
      text << "  " << setting.key << '=' << setting.value << '\n';
    }
  }
  for (const Change& change : decoded<admin::Changes>(changes).changes) {
    const std::time_t time = std::chrono::system_clock::to_time_t(change.time);
    std::tm local{};
    text << std::put_time(localtime_r(&time, &local), "%F %T ") << change_text(change);
  }
  print(text.str());
  return Exit::ok;
}

Exit run_advise(const Arguments& arguments) {
  const Client client(arguments.target);
  Observation seen = observe(client, arguments.watch_for);
  seen.tolerable_wait = arguments.tolerable_wait;
  seen.is_wait_given = arguments.is_wait_given;

  const Advice advice = advise(seen);
  print(arguments.json ? json_of(advice, seen)
                       : "Watched " + seen.after.program + " (pid " + client.name() + ") for " +
                             brief(seen.after.metrics.uptime - seen.before.metrics.uptime) + ".\n" +
                             advice_text(advice, client.name()));
  return advice.findings.empty() ? Exit::ok : Exit::findings;
}

}  // namespace bulkhead::detail::command
