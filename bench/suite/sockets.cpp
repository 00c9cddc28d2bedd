// Small servers under wrk: a request that mixes socket, file and compute, and a plain echo.

#include <bulkhead/runtime.hpp>
#include <regex>

#include "bench/suite/inputs.hpp"
#include "bench/suite/servers.hpp"
#include "bench/suite/system.hpp"
#include "bench/suite/wrk.hpp"

namespace suite {
namespace {

class BulkheadServer final : public Server {
 public:
  BulkheadServer(const std::filesystem::path& data, const bh::SocketOptions& options) {
    bh::IoPool& io = runtime_.io();
    if (!data.empty()) file_ = runtime_.run(io.open(data));
    listener_ = runtime_.run(io.listen(bh::Address::ip("127.0.0.1", 0), {.accepted = options}));
    require(runtime_.cpu().post(accept(), {.daemon = true}) == bh::Status::ok, "cannot serve");
  }
  ~BulkheadServer() override { runtime_.shutdown(10s); }

  std::uint16_t port() const override { return listener_.local_address().port(); }

 private:
  bh::Task<> accept() {
    for (std::uint64_t number = 0;; ++number) {
      bh::Socket socket = co_await listener_.accept();
      static_cast<void>(runtime_.cpu().post(converse(std::move(socket), number)));
    }
  }

  bh::Task<> converse(bh::Socket socket, std::uint64_t number) {
    try {
      for (Exchange exchange(number);;) {
        const std::size_t got = co_await socket.receive(exchange.room());
        if (got == 0) co_return;
        if (!exchange.took(got)) continue;
        if (file_) {
          co_await file_.read(exchange.block(), exchange.next_offset());
          exchange.compute();
        }
        co_await socket.send_all(exchange.reply());
      }
    } catch (const bh::IoError&) {
      co_return;  // wrk ends by resetting its connections.
    }
  }

  bh::Runtime runtime_{{.cpu = {{.workers = two_workers}}, .blocking = {}}};
  bh::File file_;
  bh::Listener listener_;
};

struct Entrant {
  std::string name;
  std::function<std::unique_ptr<Server>()> start;
  std::vector<double> rates{}, medians{}, tails{};
};

Entrant bulkhead_entrant(std::string name, const std::filesystem::path& data,
                         const bh::SocketOptions& options = {}) {
  return {std::move(name), [=] { return std::make_unique<BulkheadServer>(data, options); }};
}

/// Gives each a fresh server, in turn. False if wrk is missing.
bool load_each(Row& row, std::vector<Entrant>& entrants, std::size_t connections,
               std::chrono::seconds length, std::size_t turns) {
  if (!is_installed("wrk")) {
    row.skip("wrk is not installed");
    return false;
  }
  const std::regex selection(row.setup.sides);
  for (std::size_t turn = 0; turn < turns; ++turn) {
    for (Entrant& entrant : entrants) {
      const auto server = std::regex_search(entrant.name, selection) ? entrant.start() : nullptr;
      if (!server) continue;
      settle();
      const Traffic seen =
          apply(row.setup, {server->port(), connections, row.setup.pick(length, 1s, 1s)});
      require(seen.errors + seen.bad_statuses == 0, entrant.name + " failed some requests");
      entrant.rates.push_back(seen.replies / seen.seconds);
      entrant.medians.push_back(seen.median_ns);
      entrant.tails.push_back(seen.p99_ns);
    }
  }
  return true;
}

std::optional<double> median_of(const std::vector<double>& figures) {
  const double median = figures.empty() ? 0 : bench::summarize(figures).median;
  return median > 0 ? std::optional(median) : std::nullopt;
}

void score_against(Row& row, std::string label, const Entrant& ours, const Entrant& peer,
                   std::vector<double> Entrant::* figures, Target target = {}) {
  row.score({.row = std::move(label),
             .unit = figures == &Entrant::rates ? Unit::per_second : Unit::nanoseconds,
             .ours = median_of(ours.*figures),
             .peer = peer.name,
             .theirs = median_of(peer.*figures),
             .target = target});
}

void mixed_requests(Row& row) {
  const auto data = generated(row.setup, "served-blocks", [](const std::filesystem::path& path) {
    write_random(path, Exchange::file_size, 0);
  });
  std::vector<Entrant> all{bulkhead_entrant("bulkhead", data),
                           {"asio+onetbb", [&] { return serve_with_asio(data); }},
                           bulkhead_entrant("inline", data, {.try_inline = true})};
  if (!load_each(row, all, 64, 2s, row.turns())) return;
  score_against(row, "rate", all[0], all[1], &Entrant::rates, at_least(1));
  score_against(row, "p99", all[0], all[1], &Entrant::tails, at_least(1));
  score_against(row, "inline/rate", all[2], all[1], &Entrant::rates);
  score_against(row, "inline/p99", all[2], all[1], &Entrant::tails);
}

/// The peers answer on the thread that saw the request. So with one connection, what Bulkhead adds
/// to the round trip is the hand-off from its IO thread to a worker.
void echo_requests(Row& row, std::size_t connections) {
  std::vector<Entrant> all{bulkhead_entrant("bulkhead", {}),
                           {"asio", [] { return serve_with_asio({}); }},
                           {"libuv", serve_with_libuv},
                           bulkhead_entrant("inline", {}, {.try_inline = true})};
  if (!load_each(row, all, connections, 1s, std::min<std::size_t>(row.turns(), 3))) return;
  for (const Entrant& peer : std::span(all).subspan(1)) {
    score_against(row, peer.name, all[0], peer,
                  connections == 1 ? &Entrant::medians : &Entrant::rates);
  }
  const std::optional<double> ours = median_of(all[0].medians);
  const std::optional<double> direct = median_of(all[2].medians);
  if (connections == 1 && ours && direct) row.score({.row = "hand-off", .ours = *ours - *direct});
}

}  // namespace

void add_sockets(Suite& suite) {
  suite.add("sockets/mixed", mixed_requests);
  suite.add("sockets/echo/rate", [](Row& row) { echo_requests(row, 64); });
  suite.add("sockets/echo/round-trip", [](Row& row) { echo_requests(row, 1); });
}

}  // namespace suite
