// A recommendation service that stays up when what it depends on does not. docs/network.md
// describes it.

#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <bulkhead/admin.hpp>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "routes.hpp"
#include "server.hpp"

namespace backend {
namespace {

constexpr std::size_t requests_per_worker = 32;
constexpr auto grace = 30s;

void define_flags(CLI::App& app, Settings& settings, Faults& faults) {
  const auto add_limit = [&](const char* name, auto& value, const char* help) {
    app.add_option(name, value, help)->check(CLI::Range(1, 1 << 24))->capture_default_str();
  };
  const auto add_time = [&](const char* name, milliseconds& time, const char* help) {
    const auto set = [&time](int count) { time = milliseconds(count); };
    app.add_option_function<int>(name, set, help)
        ->check(CLI::Range(1, 86'400'000))
        ->type_name("MS")
        ->default_str(std::to_string(time.count()));
  };
  app.add_option("--host", settings.host, "The numeric address to listen on")
      ->capture_default_str();
  app.add_option("--port", settings.port, "0 picks a free one")->capture_default_str();
  app.add_option("--workers", settings.workers, "Left out: sized from the machine");
  app.add_flag("--verbose", settings.verbose, "Log each step of each request");
  app.add_option("--config", settings.config_file,
                 "TOML settings for the pools serve, io and legacy");
  app.add_option("--metrics-port", settings.metrics_port,
                 "For Prometheus, on loopback; 0 picks one");

  add_time("--deadline", settings.deadline, "For a whole request");
  add_time("--file-timeout", settings.file_timeout, "For the read from the data file");
  add_time("--downstream-timeout", settings.downstream_timeout, "For the call over TCP");
  add_time("--blocking-timeout", settings.blocking_timeout, "For the blocking call");
  add_time("--cool-down", settings.cool_down, "A lane that keeps failing is tried this seldom");

  app.add_option("--max-requests", settings.max_requests,
                 "In progress at once; more get a 503. Left out: 32 for each worker")
      ->check(CLI::Range(1, 1 << 24));
  add_limit("--max-connections", settings.max_connections, "More wait to be accepted");
  add_limit("--max-header", settings.max_header, "Bytes; more get a 431");
  add_limit("--max-body", settings.max_body, "Bytes; more get a 413");
  add_time("--client-timeout", settings.client_timeout, "To send a request, or to take a reply");
  add_time("--idle-timeout", settings.idle_timeout, "Between the requests of a connection");
  add_time("--drain-linger", settings.drain_linger, "The same, after SIGTERM");

  for (const Lane lane : {file_lane, downstream_lane, blocking_lane}) {
    const auto set = [&faults, lane](const std::string& mode) {
      faults.set(lane, Faults::modes.at(mode));
    };
    app.add_option_function<std::string>(std::string("--") + lane_names[lane], set,
                                         "How this lane behaves, until POST /faults changes it")
        ->check(CLI::IsMember({"ok", "slow", "hang", "fail"}));
  }
  app.add_flag("--allow-faults", settings.allow_faults, "Serve POST /faults to loopback clients");
  add_time("--slow-by", faults.slow_by, "The delay of a lane that is slow");
}

bh::Config make_config(const Settings& settings, Log& log) {
  return {
      .cpu = {{.name = "serve", .workers = settings.workers, .when_full = bh::WhenFull::reject}},
      .io = {{.name = "io"}},
      // The call that may hang has threads of its own, and can take no others.
      .blocking = {{.name = "legacy",
                    .min_threads = 16,
                    .max_threads = 16,
                    .when_full = bh::WhenFull::reject,
                    .prestart = true}},
      .log = [&log](std::string_view line) { log.problem(line); },
      .watch = {.on_alert = [&log](const bh::Alert& alert) { log.problem(alert.text); }},
  };
}

/// Leaves descriptors for the downstream, both of whose ends are in this process.
void fit_limits(Settings& settings, std::size_t workers) {
  if (settings.max_requests == 0) settings.max_requests = requests_per_worker * workers;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t reserved = std::min<rlim_t>(2 * settings.max_requests + 64, limit.rlim_cur / 2);
  settings.max_connections = std::min<rlim_t>(settings.max_connections, limit.rlim_cur - reserved);
}

int serve(Settings settings, Faults& faults) {
  std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the standard streams may go first.
  Log log(settings.verbose);
  std::optional<bh::ConfigFile> file;
  if (!settings.config_file.empty()) file.emplace(settings.config_file, make_config(settings, log));
  bh::Runtime runtime(file ? file->load() : make_config(settings, log));
  auto admin = std::make_unique<bh::Admin>(
      runtime, bh::AdminOptions{.config_file = file, .metrics_port = settings.metrics_port});
  bh::CpuPool& cpu = runtime.cpu();
  bh::IoPool& io = runtime.io();
  const bh::Signals stop_signals(io, {SIGTERM, SIGINT});
  fit_limits(settings, cpu.stats().threads);

  const auto listen = [&](const std::string& host, std::uint16_t port) {
    return runtime.run(io.listen(bh::Address::ip(host, port)), {.name = "listen"});
  };
  bh::Listener front = listen(settings.host, settings.port);
  bh::Listener back = listen("127.0.0.1", 0);
  Recommender recommender(settings, runtime, back.local_address(), faults, log);
  Routes routes(settings, recommender, faults);
  Server server(settings, cpu, log, [&](const Request& request) { return routes.handle(request); });
  std::cout << "listening on http://" << front.local_address() << '\n';
  if (settings.metrics_port)
    std::cout << "metrics on http://127.0.0.1:" << admin->metrics_port() << "/metrics\n";
  std::cout << std::flush;

  auto signalled = cpu.submit(stop_signals.next(), {.name = "signals"});
  const auto logging = cpu.submit(log.run(io), {.name = "log", .daemon = true});
  const auto downstream = cpu.submit(serve_downstream(std::move(back), cpu, faults, log),
                                     {.name = "downstream", .daemon = true});
  auto serving = cpu.submit(server.run(std::move(front)), {.name = "accept"})
                     .observe([](const bh::Result<void>& outcome) {
                       if (!outcome) kill(getpid(), SIGTERM);  // Do not stay up and deaf.
                     });

  signalled.get();
  server.stop();
  const bool in_time = serving.wait_for(grace + settings.deadline);
  if (!in_time) serving.cancel();
  log.close();
  logging.wait_for(1s);
  // What still runs was given up by its request, so nobody needs it to finish.
  const bh::ShutdownReport report = runtime.shutdown(0s);
  for (const bh::RunningJob& job : report.stuck) log.write("job " + job.name + " did not stop");
  const bh::Result<void> served = serving.result();
  if (!served) log.write("serving ended early: " + served.message());
  const int status = served ? 0 : 1;
  admin.reset();
  if (!report.stuck.empty()) std::_Exit(status);  // Those jobs still use this function's locals.
  return status;
}

}  // namespace
}  // namespace backend

int main(int argc, char** argv) {
  try {
    CLI::App app("Serves GET /recommend?user=ID until SIGTERM or SIGINT.");
    backend::Settings settings;
    backend::Faults faults;
    backend::define_flags(app, settings, faults);
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    return backend::serve(settings, faults);
  } catch (const std::exception& error) {
    std::cerr << "bulkhead-backend: " << error.what() << '\n';
    return 1;
  }
}
