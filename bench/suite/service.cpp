// The bulkhead-backend program, with its default settings, when things go wrong.

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <bulkhead/runtime.hpp>
#include <csignal>
#include <fstream>
#include <thread>

#include "bench/suite/system.hpp"
#include "bench/suite/wrk.hpp"

namespace suite {
namespace {

// What the program allows itself with two workers.
constexpr std::size_t sustainable_connections = 64;
constexpr double deadline_ns = 250e6;

/// A running bulkhead-backend.
class Backend {
 public:
  explicit Backend(const Setup& setup) : setup_(setup) {
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC), "pipe");
    const OwnedFd output(ends[0]);
    start(OwnedFd(ends[1]));
    std::string greeting;
    for (char next = 0; read(output.get(), &next, 1) == 1 && next != '\n';) greeting += next;
    require(greeting.starts_with("listening"), "bulkhead-backend did not start");
    port_ = static_cast<std::uint16_t>(std::stoi(greeting.substr(greeting.rfind(':') + 1)));
  }
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() {
    if (pid_ != 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
  }

  Traffic load(std::size_t connections, std::chrono::seconds length) const {
    return apply(setup_, {port_, connections, setup_.pick(length, 1s, 1s), true});
  }

  /// The whole reply to a request such as "GET /".
  std::string ask(const std::string& request) {
    return client_.run([&]() -> bh::Task<std::string> {
      const bh::Socket socket = co_await client_.io().connect(bh::Address::ip("127.0.0.1", port_));
      const std::string wire = request + " HTTP/1.0\r\n\r\n";
      co_await socket.send_all(wire);
      std::string reply(4096, '\0');
      reply.resize(co_await socket.receive_all(std::as_writable_bytes(std::span(reply))));
      require(reply.starts_with("HTTP/1.1 "), "no reply to " + request);
      co_return reply;
    });
  }

  /// Of "task" or "fd".
  double count(const std::string& what) const {
    return static_cast<double>(std::distance(std::filesystem::directory_iterator(proc(what)), {}));
  }

  double resident() const {
    double total = 0;
    double pages = 0;
    std::ifstream(proc("statm")) >> total >> pages;
    return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
  }

  void terminate() const { kill(pid_, SIGTERM); }

  void require_clean_exit() {
    int status = 0;
    checked(TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0)), "waitpid");
    pid_ = 0;
    require(status == 0, "bulkhead-backend ended with wait status " + std::to_string(status));
  }

 private:
  void start(const OwnedFd& output) {
    const std::string workers = "--workers=" + std::to_string(two_workers);
    const std::array<const char*, 5> words{setup_.backend_program.c_str(), "--port=0",
                                           "--allow-faults", workers.c_str(), nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    const int error =
        posix_spawn(&pid_, words[0], &actions, nullptr, const_cast<char**>(words.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    require(error == 0, "cannot run " + setup_.backend_program.string());
  }

  std::string proc(const std::string& name) const {
    return "/proc/" + std::to_string(pid_) + '/' + name;
  }

  const Setup& setup_;
  bh::Runtime client_{{.cpu = {{.workers = 1}}, .blocking = {}}};
  pid_t pid_ = 0;
  std::uint16_t port_ = 0;
};

void score_share(Row& row, const std::string& label, double part, double whole, double ceiling) {
  row.score({.row = label,
             .unit = Unit::percent,
             .ours = whole > 0 ? 100 * part / whole : 100,
             .target = under(ceiling)});
}

void hang_and_recover(Row& row, const std::string& lane) {
  constexpr std::size_t connections = sustainable_connections / 2;
  Backend backend(row.setup);
  const auto at_rest = [&] {
    std::this_thread::sleep_for(300ms);  // For the requests that wrk walked away from.
    return std::array{backend.count("task"), backend.count("fd"), backend.resident()};
  };
  backend.load(sustainable_connections, 1s);  // It makes the connections that it will keep.
  backend.ask("POST /faults?" + lane + "=hang");
  const Traffic early = backend.load(connections, 2s);
  const auto [threads, descriptors, memory] = at_rest();
  const Traffic late = backend.load(connections, 4s);
  const auto after = at_rest();

  const double replies = early.replies + late.replies + early.errors + late.errors;
  row.score({.row = "slowest",
             .ours = std::max(early.slowest_ns, late.slowest_ns),
             .target = under(deadline_ns)});
  score_share(row, "not-degraded", replies - early.degraded - late.degraded, replies, 0.1);
  score_share(row, "thread-growth", std::max(after[0] - threads, 0.0), threads, 1);
  score_share(row, "descriptor-growth", std::max(after[1] - descriptors, 0.0), descriptors, 5);
  row.score({.row = "memory-growth",
             .unit = Unit::bytes,
             .ours = std::max(after[2] - memory, 0.0),
             .target = under(1e6)});

  backend.ask("POST /faults?" + lane + "=ok");
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double, std::nano> taken{};
  for (bool is_full = false; !is_full && taken < 10s;) {
    is_full = backend.ask("GET /recommend?user=1").find("\"full\"") != std::string::npos;
    taken = std::chrono::steady_clock::now() - start;
  }
  row.score({.row = "recovery", .ours = taken.count(), .target = under(1e9)});
  const Traffic healed = backend.load(connections, 1s);
  score_share(row, "not-full-afterwards", healed.replies - healed.full, healed.replies, 0.1);
}

void tenfold_load(Row& row) {
  const Backend backend(row.setup);
  std::vector<double> peaks, rates;
  double replies = 0;
  double others = 0;
  for (std::size_t turn = 0; turn < std::min<std::size_t>(row.turns(), 3); ++turn) {
    const Traffic peak = backend.load(sustainable_connections, 2s);
    const Traffic flood = backend.load(10 * sustainable_connections, 2s);
    peaks.push_back(peak.full / peak.seconds);
    rates.push_back(flood.full / flood.seconds);
    replies += flood.replies + flood.errors;
    others += flood.replies + flood.errors - flood.full - flood.refused;
  }
  // A machine so slow that nothing is in time has no ratio.
  const double peak = bench::summarize(peaks).median;
  row.score({.row = "good",
             .unit = Unit::per_second,
             .ours = bench::summarize(rates).median,
             .peer = "peak rate",
             .theirs = peak > 0 ? std::optional(peak) : std::nullopt,
             .target = at_least(0.8)});
  score_share(row, "neither-good-nor-503", others, replies, 0.1);
}

/// wrk cannot tell a request that was cut off from a connection that was refused afterwards. But a
/// connection that lost nothing ends with a whole reply that says "Connection: close".
void stop_under_load(Row& row) {
  Backend backend(row.setup);
  const double idle = backend.count("fd");
  std::jthread stopper([&](const std::stop_token& load_is_over) {
    while (!load_is_over.stop_requested() && backend.count("fd") < idle + sustainable_connections) {
      std::this_thread::sleep_for(10ms);
    }
    std::this_thread::sleep_for(300ms);
    backend.terminate();
  });
  const Traffic seen = backend.load(sustainable_connections, 2s);
  stopper.request_stop();
  stopper.join();
  backend.require_clean_exit();
  const double connections = sustainable_connections;
  score_share(row, "cut-off", connections - seen.closing, connections, 0.1);
}

void add_with_backend(Suite& suite, const std::string& name, std::function<void(Row&)> body) {
  suite.add("service/" + name, [body = std::move(body)](Row& row) {
    const std::filesystem::path& program = row.setup.backend_program;
    if (!std::filesystem::exists(program)) return row.skip(program.string() + " is not built");
    if (!is_installed("wrk")) return row.skip("wrk is not installed");
    body(row);
  });
}

}  // namespace

void add_service(Suite& suite) {
  for (const char* lane : {"downstream", "blocking"}) {
    add_with_backend(suite, std::string("hung-") + lane,
                     [lane](Row& row) { hang_and_recover(row, lane); });
  }
  add_with_backend(suite, "tenfold-load", tenfold_load);
  add_with_backend(suite, "sigterm", stop_under_load);
}

}  // namespace suite
