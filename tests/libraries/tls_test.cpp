#include <bulkhead/tls.hpp>
#include <regex>

#include "tests/libraries/certificates.hpp"

namespace {

using namespace test;

constexpr const char* good_names = "DNS:localhost,IP:127.0.0.1";

struct Pair {
  bh::TlsStream client, server;
};

struct Tls {
  /// Throws the client's error if both fail.
  bh::Task<Pair> make_pair(bh::TlsOptions client, bh::TlsOptions server,
                           std::string host = "localhost") {
    Link link =
        co_await make_link(rt.io(), any_port(), {.send_buffer = 16384, .receive_buffer = 65536});
    auto [ours, theirs] =
        co_await bh::when_all(bh::as_result(bh::TlsStream::connect(bh::TlsContext::client(client),
                                                                   std::move(link.client), host)),
                              bh::as_result(bh::TlsStream::accept(bh::TlsContext::server(server),
                                                                  std::move(link.server))));
    co_return Pair{std::move(ours).value(), std::move(theirs).value()};
  }

  /// Null, with the case marked as skipped, if the program is not installed.
  std::optional<bh::Process> start_openssl(std::vector<std::string> words) {
    words.insert(words.begin(), "openssl");
    const bh::ProcessOptions piped{
        .input = bh::Stdio::pipe, .output = bh::Stdio::pipe, .errors = bh::Stdio::pipe};
    auto started = rt.run(bh::as_result(rt.io().spawn(words, piped)));
    if (started) return std::move(started).value();
    skip("the openssl program cannot be started: " + started.message());
    return std::nullopt;
  }

  Authority authority;
  const bh::TlsOptions trusting{.ca_file = authority.file};
  const bh::TlsOptions good{.certificate_file = authority.issue(good_names)};
  bh::Runtime rt{io_config(each_backend())};
};

bh::Task<std::string> receive_rest(const bh::TlsStream& stream, std::size_t part = 70'000) {
  std::string all;
  std::vector<char> buffer(part);
  while (const std::size_t got = co_await stream.receive(buffer)) all.append(buffer.data(), got);
  co_return all;
}

bh::Task<> send_and_end(const bh::TlsStream& stream, std::string_view text) {
  co_await stream.send_all(text);
  co_await stream.shutdown();
}

TEST_CASE_FIXTURE(Tls, "both sides send and receive at once") {
  const Pair pair = rt.run(make_pair(trusting, good));
  const std::string text = random_bytes(3 << 20);
  const auto got =
      rt.run(bh::when_all(receive_rest(pair.client), receive_rest(pair.server, 1 + seed() % 5000),
                          send_and_end(pair.client, text), send_and_end(pair.server, text)));
  CHECK(std::get<0>(got) == text);
  CHECK(std::get<1>(got) == text);
  CHECK(error_of(rt, pair.client.send_all("late")).code().value() == EPIPE);
  rt.run(bh::when_all(pair.client.close(), pair.server.close()));
  CHECK_FALSE(pair.client.socket());
}

TEST_CASE_FIXTURE(Tls, "a stream that is cut short gives what came, and then an error") {
  const Pair pair = rt.run(make_pair(trusting, good));
  rt.run(pair.server.send_vectored({"ha", "lf"}));
  pair.server.socket().shutdown();
  std::array<char, 8> buffer{};
  const auto error = error_of<bh::TlsError>(rt, pair.client.receive_all(buffer));
  CHECK(error.bytes_done() == 4);
  CHECK(mentions(error, "truncated"));
  CHECK(mentions(error_of<bh::TlsError>(rt, pair.client.receive(buffer)), "truncated"));
}

TEST_CASE_FIXTURE(
    Tls, "close succeeds after a peer that has ended and gone, and fails after a refusal") {
  Pair pair = rt.run(make_pair(trusting, good));
  rt.run(send_and_end(pair.client, "all"));
  CHECK(rt.run(receive_rest(pair.server)) == "all");
  pair.client = {};
  CHECK_NOTHROW(rt.run(pair.server.close()));
  CHECK_FALSE(pair.server.socket());

  Link link = rt.run(make_link(rt.io()));
  const bh::Socket keeps_it_open = rt.io().adopt(dup(link.server.fd()));
  const auto demanding = bh::TlsContext::server(
      {.certificate_file = good.certificate_file, .ca_file = authority.file});
  const auto [client, server] = rt.run(bh::when_all(
      bh::TlsStream::connect(bh::TlsContext::client(trusting), std::move(link.client), "localhost"),
      bh::as_result(bh::TlsStream::accept(demanding, std::move(link.server)))));
  CHECK(mentions(error_of<bh::TlsError>(rt, client.close()), "certificate required"));
}

TEST_CASE_FIXTURE(Tls, "a receive answers a peer that asks to renegotiate") {
  const bh::Listener listener = rt.run(rt.io().listen(any_port()));
  const auto client =
      start_openssl({"s_client", "-connect", listener.local_address().to_string(), "-tls1_2"});
  if (!client) return;
  const bh::TlsStream stream =
      rt.run(bh::TlsStream::accept(bh::TlsContext::server(good), rt.run(listener.accept())));
  rt.run(client->input().write_all("R\n"));
  CHECK_THROWS_AS(rt.run(receive_rest(stream)), bh::IoError);  // It gives up at the refusal.
}

TEST_CASE_FIXTURE(Tls, "stopped sends and receives lose and repeat nothing") {
  const Pair pair = rt.run(make_pair(trusting, good));
  const std::string text = random_bytes(2 << 20);
  auto sending = rt.cpu().submit(pair.client.send_all(text));
  auto receiving = rt.cpu().submit(receive_rest(pair.client));
  until_active(rt.io(), 2);
  sending.cancel();
  receiving.cancel();
  CHECK(receiving.result().status() == bh::Status::cancelled);
  const std::size_t taken = error_of<bh::Cancelled>(rt, std::move(sending)).bytes_done();
  CHECK(taken < text.size());
  const auto got =
      rt.run(bh::when_all(receive_rest(pair.server), receive_rest(pair.client),
                          send_and_end(pair.client, std::string_view(text).substr(taken)),
                          send_and_end(pair.server, "reply")));
  CHECK(std::get<0>(got) == text);
  CHECK(std::get<1>(got) == "reply");
}

TEST_CASE_FIXTURE(Tls, "a client checks the authority and the name unless it is told not to") {
  const auto refusal = [&](const bh::TlsOptions& client, const std::string& host) {
    return error_of<bh::TlsError>(rt, make_pair(client, good, host));
  };
  CHECK(mentions(refusal({}, "localhost"), "not trusted"));
  CHECK(mentions(refusal(trusting, "other.test"), "hostname mismatch"));
  CHECK(mentions(refusal(trusting, "127.0.0.2"), "IP address mismatch"));
  for (const char* host : {"", ".", ".localhost", "127.0.0.1 x"}) {
    CHECK_THROWS_AS(rt.run(make_pair(trusting, good, host)), bh::UsageError);
  }
  CHECK_NOTHROW(rt.run(make_pair(trusting, good, "127.0.0.1")));
  CHECK_NOTHROW(rt.run(make_pair({.trust_anyone = true}, good, "other.test")));
}

TEST_CASE_FIXTURE(Tls, "a server can ask for a certificate, and chooses the protocol") {
  const bh::TlsOptions server{.certificate_file = good.certificate_file,
                              .ca_file = authority.file,
                              .protocols = {"h2", "x"}};
  CHECK(mentions(error_of<bh::TlsError>(rt, make_pair(trusting, server)), "certificate"));
  bh::TlsOptions client = server;
  client.protocols = {"x", "h2"};
  CHECK(rt.run(make_pair(client, server)).client.protocol() == "h2");
  client.protocols = {"y"};
  CHECK(mentions(error_of<bh::TlsError>(rt, make_pair(client, server)), "protocol"));
}

TEST_CASE_FIXTURE(Tls,
                  "files that cannot be used are named, and CRLF and a byte-order mark are not") {
  const Folder folder;
  CHECK_THROWS_WITH_AS(bh::TlsContext::client({.ca_file = "/no/such"}),
                       R"(load authorities from "/no/such": No such file or directory)",
                       bh::TlsError);
  CHECK_THROWS_AS(bh::TlsContext::server({.certificate_file = good.certificate_file,
                                          .key_file = authority.issue(good_names)}),
                  bh::TlsError);
  CHECK_THROWS_AS(bh::TlsContext::server({}), bh::UsageError);
  const auto as_saved = [&](const char* name, const std::string& file) {
    return folder.file(
        name,
        "\xef\xbb\xbf" + std::regex_replace(contents_of(file), std::regex("\n"), "\r\n") + "\r\n");
  };
  CHECK_NOTHROW(rt.run(make_pair({.ca_file = as_saved("ca", authority.file)},
                                 {.certificate_file = as_saved("own", good.certificate_file)})));
}

TEST_CASE_FIXTURE(Tls, "a handshake fails on other bytes, and a cancel ends one that gets none") {
  Link link = rt.run(make_link(rt.io()));
  rt.run(link.client.send_all("GET / HTTP/1.1\r\n\r\n"));
  const bh::TlsContext context = bh::TlsContext::server(good);
  CHECK(mentions(error_of<bh::TlsError>(rt, bh::TlsStream::accept(context, std::move(link.server))),
                 "http request"));
  link = rt.run(make_link(rt.io()));
  auto waiting = rt.cpu().submit(bh::TlsStream::accept(context, std::move(link.server)));
  until_active(rt.io(), 1);
  waiting.cancel();
  CHECK(waiting.result().status() == bh::Status::cancelled);
}

struct Certificate {
  const char* names;
  long days_left;
  std::string complaint;
};

const auto& certificates() {
  static const std::array<Certificate, 3> all{{{good_names, 1, ""},
                                               {good_names, -1, "expired"},
                                               {"DNS:other.test", 1, "hostname mismatch"}}};
  return all;
}

TEST_CASE_FIXTURE(Tls, "a client talks to openssl s_server only if its certificate is good") {
  for (const char* version : {"-tls1_2", "-tls1_3"}) {
    for (const Certificate& one : certificates()) {
      const auto server = start_openssl({"s_server", "-accept", "127.0.0.1:0", "-rev", version,
                                         "-cert", authority.issue(one.names, one.days_left)});
      if (!server) return;
      const auto reply = rt.run(bh::as_result([&]() -> bh::Task<std::string> {
        bh::Reader printed(server->output());
        std::string_view line;
        while (!line.starts_with("ACCEPT "))
          line = (co_await printed.read_line()).value_or("ACCEPT nowhere");
        bh::Socket socket = co_await rt.io().connect(bh::Address::parse(line.substr(7)));
        const bh::TlsStream stream = co_await bh::TlsStream::connect(
            bh::TlsContext::client(trusting), std::move(socket), "localhost");
        co_await stream.send_all("stressed\n");
        bh::Reader replies(stream);
        const std::string reversed((co_await replies.read_line()).value_or(""));
        co_await stream.close();
        co_return reversed;
      }));
      CAPTURE(reply.message());
      CHECK(reply.value_or("") == (one.complaint.empty() ? "desserts" : ""));
      CHECK(reply.message().find(one.complaint) != std::string::npos);
    }
  }
}

TEST_CASE_FIXTURE(Tls, "openssl s_client talks to a server only if its certificate is good") {
  const bh::Listener listener = rt.run(rt.io().listen(any_port()));
  for (const Certificate& one : certificates()) {
    const auto client = start_openssl({"s_client", "-connect", listener.local_address().to_string(),
                                       "-quiet", "-CAfile", authority.file, "-verify_hostname",
                                       "localhost", "-verify_return_error"});
    if (!client) return;
    const auto context =
        bh::TlsContext::server({.certificate_file = authority.issue(one.names, one.days_left)});
    const auto echo = [&]() -> bh::Task<> {
      bh::Socket socket = co_await listener.accept();
      const bh::TlsStream stream = co_await bh::TlsStream::accept(context, std::move(socket));
      bh::Reader reader(stream);
      co_await stream.send_all((co_await reader.read_line()).value_or(""));
      co_await stream.close();
    };
    const auto [served, printed] =
        rt.run(bh::when_all(bh::as_result(echo), client->communicate("hello\n")));
    CAPTURE(served.message());
    CHECK(served.ok() == one.complaint.empty());
    CHECK((printed.status == 0) == one.complaint.empty());
    CHECK(printed.output == (one.complaint.empty() ? "hello" : ""));
    CHECK(printed.errors.find(one.complaint) != std::string::npos);
  }
}

}  // namespace
