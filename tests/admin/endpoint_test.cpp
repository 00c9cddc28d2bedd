#include <arpa/inet.h>
#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <bulkhead/admin.hpp>
#include <csignal>
#include <set>

#include "runtime/base/small_file.hpp"
#include "tests/admin/support.hpp"
#include "tests/support/runtime.hpp"
#include "tests/support/skip.hpp"
#include "tools/admin/connections.hpp"
#include "tools/admin/sockets.hpp"
#include "tools/admin/wire.hpp"

namespace {

namespace fs = std::filesystem;
namespace admin = bh::detail::admin;
using bh::detail::OwnedFd;

sockaddr_un address_of(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

OwnedFd connect_to(int family, const auto& address) {
  OwnedFd client(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  REQUIRE(connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  return client;
}

OwnedFd connect_to(const bh::Admin& endpoint) {
  return connect_to(AF_UNIX, address_of(endpoint.socket_path()));
}

OwnedFd connect_by_tcp(const bh::Admin& endpoint) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(endpoint.metrics_port());
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return connect_to(AF_INET, address);
}

void say(const OwnedFd& client, const std::string& request, const std::string& headers = "") {
  const std::string text = request + " HTTP/1.1\r\nHost: localhost\r\n" + headers + "\r\n";
  send(client.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

std::string read_to_end(const OwnedFd& client) {
  std::string reply;
  std::array<char, 4096> block;
  for (ssize_t got = 0; (got = read(client.get(), block.data(), block.size())) > 0;) {
    reply.append(block.data(), got);
  }
  return reply;
}

std::string ask(const OwnedFd& client, const std::string& request,
                const std::string& headers = "") {
  say(client, request, headers);
  return read_to_end(client);
}

template <class Message>
Message fetch(const bh::Admin& endpoint, const std::string& request) {
  const std::string reply = ask(connect_to(endpoint), request);
  Message message;
  admin::decode(reply.substr(reply.find("\r\n\r\n") + 4), message);
  return message;
}

std::set<std::string> names_in(const std::string& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

std::vector<std::string> admin_threads() {
  std::vector<std::string> ids;
  for (const std::string& id : names_in("/proc/self/task")) {
    if (bh::detail::read_small_file("/proc/self/task/" + id + "/comm").starts_with("bh-admin")) {
      ids.push_back(id);
    }
  }
  return ids;
}

/// Returns once the endpoint has begun the trace.
OwnedFd start_long_trace(const bh::Admin& endpoint) {
  while (true) {
    OwnedFd client = connect_to(endpoint);
    say(client, "POST /trace?ms=60000&events=16");
    // Whichever of the two comes second is refused.
    for (char byte = 0; recv(client.get(), &byte, 1, MSG_DONTWAIT) < 0;) {
      if (test::has(ask(connect_to(endpoint), "POST /trace?ms=1&events=16"), "HTTP/1.1 400")) {
        return client;
      }
    }
  }
}

struct Served {
  test::Folder folder;
  bh::Runtime runtime{
      {.cpu = {{.workers = 1}}, .blocking = {{.max_threads = 1}}, .log = [](std::string_view) {}}};
  bh::Admin endpoint{runtime, {.metrics_port = 0, .directory = folder.path()}};
};

}  // namespace

TEST_CASE_FIXTURE(Served, "the endpoint answers when every pool is stuck") {
  const test::Blocker worker(runtime.cpu()), thread(runtime.blocking());
  for (int i = 0; i < 5; ++i) REQUIRE(runtime.cpu().post([] {}) == bh::Status::ok);
  CHECK(fetch<admin::Snapshot>(endpoint, "GET /status").metrics.pool("cpu").stats.queued == 5);
  const auto listing = fetch<admin::Listing>(endpoint, "GET /dump?jobs=2");
  CHECK(listing.dump.jobs.size() == 4);
  CHECK(listing.jobs_left_out == 3);
  CHECK(listing.dump.jobs.at(0).name == "blocker");
  CHECK(listing.dump.jobs.at(0).stage == bh::JobStage::running);
  CHECK_HAS(ask(connect_to(endpoint), "GET /metrics"), R"(queued{pool="cpu",kind="cpu"} 5)");

  // The cure works from outside, too.
  bh::Future<int> waiting = runtime.blocking().submit([] { return 7; });
  CHECK_HAS(ask(connect_to(endpoint), "POST /set?pool=blocking&max_threads=2"), "200 OK");
  CHECK(waiting.get() == 7);
  CHECK(fetch<admin::Changes>(endpoint, "GET /changes").changes.at(0).after == "2");
}

TEST_CASE_FIXTURE(Served, "a snapshot arrives as it was taken") {
  for (int i = 0; i < 50; ++i) runtime.run([] {}, {.name = "step"});
  runtime.cpu().wait_idle();
  const bh::Metrics sent = runtime.metrics();
  const auto got = fetch<admin::Snapshot>(endpoint, "GET /status");
  CHECK(got.pid == getpid());
  CHECK(got.metrics.pool("cpu").stats.ok == 50);
  CHECK(got.metrics.pool("cpu").timing.run.buckets == sent.pool("cpu").timing.run.buckets);
  CHECK(got.metrics.pool("cpu").timing.run.total == sent.pool("cpu").timing.run.total);
  CHECK(got.metrics.pool("blocking").kind == bh::PoolKind::blocking);
  CHECK(got.metrics.pool("io").rings.at(0).backend == sent.pool("io").rings.at(0).backend);
}

TEST_CASE_FIXTURE(Served,
                  "TCP serves the metrics alone, and its clients cannot hold up the owner") {
  CHECK_HAS(ask(connect_by_tcp(endpoint), "GET /metrics"), "bulkhead_pool_threads");
  for (const char* request : {"GET /status", "GET /dump", "GET /samples", "GET /changes",
                              "POST /trace", "POST /reload", "POST /set?pool=cpu&capacity=1"}) {
    CHECK_HAS(ask(connect_by_tcp(endpoint), request), "HTTP/1.1 404");
  }
  CHECK(runtime.changes().empty());
  std::vector<OwnedFd> silent(20);
  for (OwnedFd& client : silent) client = connect_by_tcp(endpoint);
  CHECK_HAS(ask(connect_to(endpoint), "GET /status"), "200 OK");

  const std::string directory = folder.path();
  CHECK(bh::Admin(runtime, {.directory = directory}).metrics_port() == 0);
  CHECK_THROWS_AS(
      bh::Admin(runtime, {.metrics_port = endpoint.metrics_port(), .directory = directory}),
      std::system_error);
  CHECK(names_in(directory).size() == 1);
}

TEST_CASE_FIXTURE(Served,
                  "delayed and parked jobs, and the wait of resumptions, reach both readers") {
  runtime.run(bh::yield());  // A thread's first hand-over is always timed.
  bh::CpuPoolConfig config = runtime.cpu().config();
  config.capacity = 0;
  runtime.cpu().reconfigure(config);
  const test::Blocker blocker(runtime.cpu());
  const auto later = runtime.cpu().submit([] {}, {.delay = 1h});
  runtime.blocking().run([&] {
    for (int i = 0; i < 2; ++i) REQUIRE(runtime.cpu().post([] {}) == bh::Status::ok);
  });

  const auto scrape = [&] { return ask(connect_by_tcp(endpoint), "GET /metrics"); };
  CHECK_HAS(scrape(), R"(bulkhead_pool_delayed{pool="cpu",kind="cpu"} 1)");
  CHECK_HAS(scrape(), R"(bulkhead_pool_parked{pool="cpu",kind="cpu"} 2)");
  CHECK_HAS(scrape(), R"(bulkhead_pool_resumption_wait_seconds_count{pool="cpu",kind="cpu"} 1)");
  const auto pool = fetch<admin::Snapshot>(endpoint, "GET /status").metrics.pool("cpu");
  CHECK(pool.stats.delayed == 1);
  CHECK(pool.stats.parked == 2);
  CHECK(pool.resumption_wait.count() == 1);
  later.cancel();
}

TEST_CASE_FIXTURE(Served, "clients that are silent or slow to ask hold no thread") {
  // Threads that gave each of these its time to ask would run far past the case's time limit.
  for (const bool by_tcp : {false, true}) {
    const auto connect = [&] { return by_tcp ? connect_by_tcp(endpoint) : connect_to(endpoint); };
    std::vector<OwnedFd> stalled(admin::most_waiting_clients + 40);
    for (std::size_t i = 0; i < stalled.size(); ++i) {
      stalled[i] = connect();
      if (i % 2 == 1) send(stalled[i].get(), "GET /met", 8, MSG_NOSIGNAL);
    }
    CHECK_HAS(ask(connect(), "GET /metrics"), "bulkhead_pool_threads");
    CHECK(read_to_end(stalled.front()).empty());

    const OwnedFd halting = connect();
    send(halting.get(), "GET /met", 8, MSG_NOSIGNAL);
    CHECK_HAS(ask(halting, "rics"), "bulkhead_pool_threads");
  }
}

TEST_CASE_FIXTURE(Served, "clients that are slow to read hold no thread, and get the whole reply") {
  const test::Blocker worker(runtime.cpu());
  // Far more than a socket's buffer holds.
  const std::string name(100'000, 'x');
  for (int i = 0; i < 8; ++i) REQUIRE(runtime.cpu().post([] {}, {.name = name}) == bh::Status::ok);
  std::vector<OwnedFd> slow(4);
  for (OwnedFd& client : slow) {
    client = connect_to(endpoint);
    say(client, "GET /dump");
    char byte = 0;
    REQUIRE(recv(client.get(), &byte, 1, MSG_PEEK) == 1);
  }
  for (const OwnedFd& client : slow) {
    const std::string reply = read_to_end(client);
    CHECK(reply.size() > 8 * name.size());
    CHECK(reply.ends_with("}\n"));
  }
}

TEST_CASE_FIXTURE(Served, "samples of a pool arrive with its workers and its queue") {
  const test::Blocker worker(runtime.cpu());
  for (int i = 0; i < 5; ++i) REQUIRE(runtime.cpu().post([] {}) == bh::Status::ok);
  const auto runs = fetch<admin::SampleRuns>(endpoint, "GET /samples?ms=1");
  REQUIRE(runs.pools.size() == 1);
  REQUIRE(runs.pools[0].samples.size() >= 2);
  const bh::detail::PoolSample& sample = runs.pools[0].samples.back();
  CHECK(sample.submitted == 6);
  CHECK(sample.queued == 5);
  CHECK(sample.workers.at(0).state >= bh::detail::WorkerSample::State::computing);
}

TEST_CASE_FIXTURE(Served, "a request past a limit is refused") {
  const auto refuses = [&](const std::string& request, const std::string& headers = "") {
    return ask(connect_to(endpoint), request, headers).starts_with("HTTP/1.1 4");
  };
  std::string headers;
  while (headers.size() < 9000) headers += "Padding: " + std::string(500, 'x') + "\r\n";
  CHECK(refuses("GET /status", headers));
  CHECK(refuses("POST /set?pool=cpu&capacity=1", "Content-Length: 1000000000\r\n"));
  CHECK(refuses("POST /trace?ms=60001"));
  CHECK(refuses("POST /trace?events=262145"));
  CHECK(refuses("GET /set?pool=cpu&capacity=1"));
  CHECK(refuses("POST /reload"));
  CHECK(!refuses("GET /status"));
  CHECK(runtime.changes().empty());
}

TEST_CASE_FIXTURE(Served, "a reply is whole and plain, whatever the client would prefer") {
  for (const std::string& header :
       {"Range: bytes=0-" + std::string(8000, '0'), std::string("rAnGe: bytes=0-1,2-3"),
        std::string("Range: nonsense"), std::string("Accept-Encoding: br, gzip")}) {
    const std::string reply = ask(connect_to(endpoint), "GET /metrics", header + "\r\n");
    CHECK(reply.starts_with("HTTP/1.1 200"));
    CHECK(reply.find("\r\n\r\n# HELP") != std::string::npos);
  }
}

TEST_CASE("only the owner can open the socket, whatever the umask") {
  const test::Folder folder;
  bh::Runtime runtime(test::workers(1));
  const mode_t mask = umask(0);
  const bh::Admin endpoint(runtime, {.directory = folder.path() + "/new"});
  umask(mask);
  CHECK(fs::status(folder.path() + "/new").permissions() == fs::perms(0700));
  CHECK(fs::status(endpoint.socket_path()).permissions() == fs::perms(0600));
}

TEST_CASE("a directory that is not the user's alone is refused") {
  const test::Folder folder;
  bh::Runtime runtime(test::workers(1));
  const std::string open = folder.path() + "/open", link = folder.path() + "/link";
  fs::create_directory(open);
  fs::permissions(open, fs::perms(0755));
  fs::create_directory_symlink(folder.path(), link);
  for (const std::string& directory :
       {open, link, link + '/', folder.path() + '/' + std::string(99, 'x')}) {
    CHECK_THROWS_AS(bh::Admin(runtime, {.directory = directory}), std::system_error);
  }
  CHECK(names_in(open).empty());
  CHECK_THROWS_AS(admin::find_endpoints(open, geteuid()), std::system_error);
  CHECK_THROWS_WITH(admin::find_endpoints(folder.path(), geteuid() + 1),
                    doctest::Contains("another user"));
}

TEST_CASE_FIXTURE(Served,
                  "each runtime has a socket while it lives, and dead ones are swept away") {
  const sockaddr_un dead = address_of(folder.path() + "/1.0.sock");
  REQUIRE(bind(OwnedFd(socket(AF_UNIX, SOCK_STREAM, 0)).get(),
               reinterpret_cast<const sockaddr*>(&dead), sizeof dead) == 0);
  folder.write("2.0.sock", "not a socket");
  const std::string pid = std::to_string(getpid());
  {
    bh::Runtime other({.cpu = {{.name = "other", .workers = 1}}, .io = {}, .blocking = {}});
    const bh::Admin second(other, {.directory = folder.path()});
    CHECK(names_in(folder.path()) ==
          std::set<std::string>{"2.0.sock", pid + ".0.sock", pid + ".1.sock"});
    CHECK(fetch<admin::Snapshot>(second, "GET /status").metrics.pools.at(0).name == "other");
  }
  const auto found = admin::find_endpoints(folder.path(), geteuid());
  REQUIRE(found.size() == 1);
  CHECK(found[0].pid == getpid());
  CHECK(found[0].user == geteuid());
}

TEST_CASE("SIGPIPE stays as the user set it, and a client that leaves raises none") {
  const auto users = std::signal(SIGPIPE, SIG_DFL);
  {
    const Served served;
    for (int i = 0; i < 20; ++i) say(connect_to(served.endpoint), "GET /metrics");
    CHECK_HAS(ask(connect_to(served.endpoint), "GET /status"), "200 OK");
  }
  CHECK((std::signal(SIGPIPE, users) == SIG_DFL));
}

TEST_CASE("no descriptor would survive an exec, that of a request under way included") {
  const std::set<std::string> before = names_in("/proc/self/fd");
  const Served served;
  const OwnedFd tracing = start_long_trace(served.endpoint);
  for (const std::string& fd : names_in("/proc/self/fd")) {
    if (!before.contains(fd)) CHECK(fcntl(std::stoi(fd), F_GETFD) != 0);
  }
}

TEST_CASE_FIXTURE(Served, "a trace ends when its client leaves, or the endpoint does") {
  start_long_trace(endpoint);
  test::until([&] {
    return test::has(ask(connect_to(endpoint), "POST /trace?ms=1&events=16"), "traceEvents");
  });
  OwnedFd client;
  {
    const bh::Admin second(runtime, {.directory = folder.path()});
    client = start_long_trace(second);
  }
  CHECK_NOTHROW(runtime.start_trace(16));
}

TEST_CASE_FIXTURE(Served, "a process with over 1,024 descriptors is still served") {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit wider{limit.rlim_max, limit.rlim_max};
  if (limit.rlim_max < 1200 || setrlimit(RLIMIT_NOFILE, &wider) != 0) {
    return test::skip("too few descriptors are allowed");
  }
  std::vector<OwnedFd> held(1100);
  for (OwnedFd& fd : held) fd = OwnedFd(open("/dev/null", O_RDONLY | O_CLOEXEC));
  CHECK_HAS(ask(connect_to(endpoint), "GET /status"), "200 OK");
  setrlimit(RLIMIT_NOFILE, &limit);
}

TEST_CASE("its threads do not take the pin of the worker that starts them") {
  const test::Folder folder;
  bh::Runtime runtime;
  const std::size_t planned = runtime.plan().service.cpus.size();
  if (planned < 2) return test::skip("a service thread has just one CPU here");
  const auto endpoint = runtime.run([&] {
    return std::make_unique<bh::Admin>(runtime, bh::AdminOptions{.directory = folder.path()});
  });
  CHECK(admin_threads().size() >= 3);
  for (const std::string& id : admin_threads()) {
    cpu_set_t mask;
    if (sched_getaffinity(std::stoi(id), sizeof mask, &mask) != 0) continue;
    CHECK(static_cast<std::size_t>(CPU_COUNT(&mask)) == planned);
  }
}

TEST_CASE("the collectable gives the counts of the moment") {
  bh::Runtime runtime(test::workers(1));
  const std::shared_ptr<prometheus::Collectable> collectable = bh::prometheus_collectable(runtime);
  for (int i = 0; i < 3; ++i) runtime.run([] {});
  runtime.cpu().wait_idle();
  const std::vector<prometheus::MetricFamily> families = collectable->Collect();
  const auto runs =
      std::ranges::find(families, "bulkhead_pool_run_seconds", &prometheus::MetricFamily::name);
  REQUIRE(runs != families.end());
  CHECK(runs->metric.at(0).histogram.sample_count == 3);
  CHECK(runs->metric.at(0).histogram.bucket.back().cumulative_count == 3);
}
