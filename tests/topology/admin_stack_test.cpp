// A program of its own, with more static TLS than a default stack has room for.

#include <doctest/doctest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "bulkhead/admin.hpp"
#include "bulkhead/bench/keep.hpp"
#include "bulkhead/runtime.hpp"
#include "tests/topology/support.hpp"

namespace {

thread_local std::array<char, 9'000'000> large;

TEST_CASE("the admin threads have the stack to answer, whatever the static TLS") {
  bh::bench::keep(large);
  const test::TempFolder folder;
  bh::Runtime rt;
  const bh::Admin admin(rt, {.directory = folder.path});

  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  admin.socket_path().copy(address.sun_path, sizeof address.sun_path - 1);
  const int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  REQUIRE(connect(client, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  constexpr std::string_view request = "GET /metrics HTTP/1.1\r\n\r\n";
  REQUIRE(write(client, request.data(), request.size()) == std::ssize(request));
  std::array<char, 12> reply{};
  recv(client, reply.data(), reply.size(), MSG_WAITALL);
  close(client);
  CHECK(std::string_view(reply.data(), reply.size()) == "HTTP/1.1 200");
}

}  // namespace
