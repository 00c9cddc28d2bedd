#include <unistd.h>
#include <array>
#include <cstddef>
#include <cstdio>
#include <span>
#include <utility>

#include "bench/manycore/scenario_list.hpp"
#include "bench/manycore/scenario_tasks.hpp"

namespace manycore::scenario {
namespace {

Task reading(const bh::File& source) {
  std::array<std::byte, 64> buffer;
  for (;;) {
    co_await source.read(buffer, 0);
    operate();
  }
}

struct EchoOptions {
  bool try_inline = false;
  bool has_timeout = false;
};

Task receive_once(const bh::Socket& end, std::span<std::byte> buffer) {
  co_await end.receive(buffer);
}

Task echoing(bh::Socket end, bool sends_first, bool has_timeout) {
  std::array<std::byte, 16> message{};
  if (sends_first) co_await end.send_all(message);
  for (;;) {
    if (has_timeout) {
      co_await bh::with_timeout(long_timeout, receive_once(end, message));
    } else {
      co_await end.receive(message);
    }
    operate();
    co_await end.send_all(message);
  }
}

/// It differs between processes, but has one length, so that every run does the same work on it.
bh::Address private_address() {
  char text[64];
  std::snprintf(text, sizeof text, "unix:@bulkhead-cores-%07d", getpid());
  return bh::Address::parse(text);
}

bh::Task<Tasks> connect_all(EchoOptions options) {
  bh::IoPool& io = subject.runtime->io();
  const bh::Address address = private_address();
  const bh::Listener listener =
      co_await io.listen(address, {.accepted = {.try_inline = options.try_inline}});
  Tasks ends;
  for (int left = 4 * subject.workers; left > 0; --left) {
    bh::Socket client = co_await io.connect(address, {.try_inline = options.try_inline});
    ends.push_back(echoing(std::move(client), true, options.has_timeout));
    ends.push_back(echoing(co_await listener.accept(), false, options.has_timeout));
  }
  co_return ends;
}

/// Both ends of four Unix connections for each worker, not yet started.
Tasks echo_tasks(EchoOptions options = {}) { return subject.runtime->run(connect_all(options)); }

Figure echo_rate(EchoOptions options) {
  for (Task& end : echo_tasks(options)) start(std::move(end));
  return steady_rate();
}

Task posting(Tasks jobs) {
  for (Task& job : jobs) post_job(std::move(job));
  co_return;
}

}  // namespace

Figure file() {
  bh::Runtime& runtime = *subject.runtime;
  const auto& shared = *new bh::File(runtime.run(runtime.io().open("/proc/self/exe")));
  start_for_each_worker(4, [&] { return reading(shared); });
  return steady_rate();
}

Figure socket() { return echo_rate({}); }

Figure socket_inline() { return echo_rate({.try_inline = true}); }

Figure socket_timeout() { return echo_rate({.has_timeout = true}); }

Figure socket_one_job() {
  start(as_one_job(echo_tasks()));
  return steady_rate();
}

Figure socket_one_acceptor() {
  start(posting(echo_tasks()));
  return steady_rate();
}

}  // namespace manycore::scenario
