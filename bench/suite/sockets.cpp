// Small servers under load, each beside its peers'.

#include <sys/socket.h>

#include <cmath>
#include <regex>
#include <thread>

#include "bench/suite/inputs.hpp"
#include "bench/suite/servers.hpp"
#include "bench/suite/system.hpp"
#include "bench/suite/wrk.hpp"

namespace suite {
namespace {

struct Entrant {
  std::string name;
  std::function<std::unique_ptr<Server>()> start;
  std::vector<double> rates{}, medians{}, tails{}, cpu_times{};
};

/// Bulkhead, Asio, and Bulkhead with `try_inline`.
std::vector<Entrant> entrants_for(const Service& service) {
  return {{"bulkhead", [=] { return serve_with_bulkhead(service, false); }},
          {service.data.empty() ? "asio" : "asio+onetbb", [=] { return serve_with_asio(service); }},
          {"inline", [=] { return serve_with_bulkhead(service, true); }}};
}

/// Gives each that is selected a fresh server, in turn.
void take_turns(Row& row, std::vector<Entrant>& entrants,
                const std::function<void(Entrant&, std::uint16_t port)>& measure) {
  const std::regex selection(row.setup.sides);
  for (std::size_t turn = 0; turn < row.turns(); ++turn) {
    for (Entrant& entrant : entrants) {
      const auto server = std::regex_search(entrant.name, selection) ? entrant.start() : nullptr;
      if (!server) continue;
      settle();
      measure(entrant, server->port());
    }
  }
}

/// False if wrk is missing.
bool load_each(Row& row, std::vector<Entrant>& entrants, Load load) {
  if (!is_installed("wrk")) {
    row.skip("wrk is not installed");
    return false;
  }
  load.length = row.setup.pick(load.length, 1s, 1s);
  take_turns(row, entrants, [&](Entrant& entrant, std::uint16_t port) {
    load.port = port;
    const Traffic seen = apply(row.setup, load);
    require(seen.errors + seen.bad_statuses == 0 && seen.replies > 0,
            entrant.name + " failed some requests");
    entrant.rates.push_back(seen.replies / seen.seconds);
    entrant.medians.push_back(seen.median_ns);
    entrant.tails.push_back(seen.p99_ns);
  });
  return true;
}

std::optional<double> median_of(const std::vector<double>& figures) {
  const double median = figures.empty() ? 0 : bench::summarize(figures).median;
  return median > 0 ? std::optional(median) : std::nullopt;
}

void score_against(Row& row, std::string label, const Entrant& ours, const Entrant& peer,
                   std::vector<double> Entrant::* figures, Target target = {}) {
  const bool is_rate = figures == &Entrant::rates;
  // Turn by turn, since the machine's speed drifts.
  std::vector<double> ratios;
  for (std::size_t i = 0; i < std::min((ours.*figures).size(), (peer.*figures).size()); ++i) {
    const double ratio = (ours.*figures)[i] / (peer.*figures)[i];
    if (std::isnormal(ratio)) ratios.push_back(is_rate ? ratio : 1 / ratio);
  }
  row.score({.row = std::move(label),
             .unit = is_rate ? Unit::per_second : Unit::nanoseconds,
             .ours = median_of(ours.*figures),
             .peer = peer.name,
             .theirs = median_of(peer.*figures),
             .ratio = median_of(ratios),
             .target = target});
}

void mixed_requests(Row& row) {
  const auto data = generated(row.setup, "served-blocks", [](const std::filesystem::path& path) {
    write_random(path, Exchange::file_size, 0);
  });
  std::vector<Entrant> all = entrants_for({.data = data});
  if (!load_each(row, all, {.connections = 64, .length = 2s})) return;
  score_against(row, "rate", all[0], all[1], &Entrant::rates, at_least(1));
  score_against(row, "p99", all[0], all[1], &Entrant::tails, at_least(level));
  score_against(row, "inline/rate", all[2], all[1], &Entrant::rates);
  score_against(row, "inline/p99", all[2], all[1], &Entrant::tails);
}

void echo_requests(Row& row, std::size_t connections) {
  std::vector<Entrant> all = entrants_for({});
  all.push_back({"libuv", serve_with_libuv});
  if (!load_each(row, all, {.connections = connections})) return;
  const bool is_rate = connections != 1;
  for (const Entrant& peer : std::span(all).subspan(1)) {
    score_against(row, peer.name, all[0], peer, is_rate ? &Entrant::rates : &Entrant::medians,
                  is_rate && peer.name != "inline" ? at_least(1.1) : Target{});
  }
}

void rate_against_asio(Row& row, const Service& service, std::size_t connections, double target) {
  std::vector<Entrant> all = entrants_for(service);
  all.pop_back();
  if (!load_each(row, all, {.connections = connections, .is_tls = !service.certificate.empty()}))
    return;
  score_against(row, "", all[0], all[1], &Entrant::rates, at_least(target));
}

void tls_requests(Row& row, [[maybe_unused]] bool are_large) {
#ifdef SUITE_HAS_TLS
  if (!is_installed("openssl")) return row.skip("openssl is not installed");
  const auto certificate =
      generated(row.setup, "certificate", [](const std::filesystem::path& path) {
        output_of({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                   "ec_paramgen_curve:P-256", "-noenc", "-subj", "/CN=localhost", "-keyout", path,
                   "-out", path});
      });
  rate_against_asio(row, {.certificate = certificate, .has_large_reply = are_large},
                    are_large ? 8 : 50, level);
#else
  row.skip("bulkhead-tls is not built");
#endif
}

/// What a server that is nearly idle costs: one client, which asks each millisecond.
void paced_requests(Row& row) {
  std::vector<Entrant> all = entrants_for({});
  all.pop_back();
  const auto requests = row.setup.pick(500, 200, 5);
  take_turns(row, all, [&](Entrant& entrant, std::uint16_t port) {
    const OwnedFd client = connect_on_loopback(SOCK_STREAM, port);
    const auto ask = [&](int times) {
      constexpr std::string_view request = "GET / HTTP/1.1\r\n\r\n";
      for (std::string reply(Exchange(0).reply().size(), ' '); times > 0; --times) {
        checked(send(client.get(), request.data(), request.size(), MSG_NOSIGNAL), "send");
        checked(recv(client.get(), reply.data(), reply.size(), MSG_WAITALL), "recv");
        require(reply == Exchange(0).reply(), entrant.name + " gave a wrong reply");
        std::this_thread::sleep_for(1ms);
      }
    };
    ask(requests / 5);
    const auto before = others_cpu_time();
    ask(requests);
    entrant.cpu_times.push_back((others_cpu_time() - before).count() / requests);
  });
  score_against(row, "", all[0], all[1], &Entrant::cpu_times, at_least(0.5));
}

}  // namespace

void add_sockets(Suite& suite) {
  suite.add("sockets/mixed", mixed_requests);
  suite.add("sockets/echo/rate", [](Row& row) { echo_requests(row, 64); });
  suite.add("sockets/echo/round-trip", [](Row& row) { echo_requests(row, 1); });
  suite.add("sockets/idle-timeout",
            [](Row& row) { rate_against_asio(row, {.has_idle_timeout = true}, 50, 1.1); });
  suite.add("sockets/cpu-per-request", paced_requests);
  suite.add("sockets/tls/small", [](Row& row) { tls_requests(row, false); });
  suite.add("sockets/tls/large", [](Row& row) { tls_requests(row, true); });
}

}  // namespace suite
