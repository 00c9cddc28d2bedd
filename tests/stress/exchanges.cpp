#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "tests/stress/scenarios.hpp"

namespace stress {
namespace {

/// Runs operations under a short limit, in any of the ways that the library has for that.
class Limiter {
 public:
  Limiter(bh::Runtime& runtime, std::uint64_t seed) : runtime_(runtime), random_(seed) {}

  template <class Operation, class T = bh::detail::WorkResult<Operation>>
  bh::Task<bh::Result<T>> run(Operation operation) {
    bh::Pool& pool =
        random_() % 4 == 0 ? static_cast<bh::Pool&>(runtime_.blocking()) : runtime_.cpu();
    const std::chrono::microseconds limit(random_() % (2U << random_() % 10));
    const auto way = static_cast<Way>(random_() % static_cast<unsigned>(Way::count));
    if (way == Way::with_timeout) {
      co_return co_await bh::as_result(bh::with_timeout(limit, std::move(operation)));
    }
    if (way == Way::race) {
      auto first = co_await bh::when_any(bh::sleep_for(limit), std::move(operation));
      co_return std::get<1>(std::move(first.results));
    }
    const bh::JobOptions options{.timeout =
                                     way == Way::job_timeout ? limit : bh::Duration::never()};
    bh::Future<T> future = pool.submit(std::move(operation), options);
    if (way == Way::stopped_waiter) {
      co_return co_await bh::as_result(bh::with_timeout(limit, std::move(future)));
    }
    if (way == Way::raced_future) {
      auto first = co_await bh::when_any(bh::sleep_for(limit), std::move(future));
      co_return std::get<1>(std::move(first.results));
    }
    if (way == Way::future_timeout) future = future.timeout(limit);
    if (way == Way::cancel) {
      co_await bh::sleep_for(limit);
      future.cancel();
    }
    co_return co_await bh::as_result(std::move(future));
  }

  /// From 1 to `most`.
  std::size_t length(std::size_t most) { return 1 + random_() % most; }

 private:
  enum class Way : unsigned char {
    with_timeout,
    race,
    job_timeout,
    future_timeout,
    cancel,
    stopped_waiter,
    raced_future,
    count,
  };

  bh::Runtime& runtime_;
  Random random_;
};

constexpr Value items_per_sender = 40;
using Item = std::unique_ptr<Value>;

Item item_given_back(const bh::Result<void>& failed) {
  try {
    failed.value();
  } catch (const bh::Unsent<Item>& unsent) {
    return std::move(unsent.item());
  } catch (const std::exception& error) {
    fail(std::string("a send kept its item: ") + error.what());
  }
  fail("a send that failed has no error");
}

bh::Task<> send_items(Limiter limiter, bh::Channel<Item>& channel, Value first) {
  for (Value number = first; number < first + items_per_sender; ++number) {
    for (Item item = std::make_unique<Value>(number); item != nullptr;) {
      const bh::Result<void> sent = co_await limiter.run(channel.send(std::move(item)));
      item = sent ? nullptr : item_given_back(sent);
      require(sent || (item != nullptr && *item == number), "a send gave back another item");
    }
  }
}

/// How far an operation had come when it was stopped. Any other failure breaks a rule.
template <class T>
std::size_t bytes_before_stop(const bh::Result<T>& failed) {
  try {
    std::rethrow_exception(failed.error());
  } catch (const bh::Stopped& stop) {
    return stop.bytes_done();
  } catch (const std::exception& error) {
    fail(std::string("an operation failed: ") + error.what());
  }
}

bh::Task<std::vector<Value>> receive_items(Limiter limiter, bh::Channel<Item>& channel) {
  std::vector<Value> numbers;
  for (;;) {
    const bh::Result<std::optional<Item>> got = co_await limiter.run(channel.receive());
    if (!got) {
      bytes_before_stop(got);
    } else if (got.value()) {
      numbers.push_back(**got.value());
    } else {
      co_return numbers;
    }
  }
}

bh::Task<> exchange_items(bh::Runtime& runtime, Random random) {
  bh::Channel<Item> channel(one_of<std::size_t>(random, {0, 1, 4}));
  std::vector<bh::Task<>> senders(1 + random() % 3);
  std::vector<bh::Task<std::vector<Value>>> receivers(1 + random() % 3);
  std::vector<Value> expected(senders.size() * items_per_sender);
  std::iota(expected.begin(), expected.end(), Value{0});
  for (std::size_t i = 0; i < senders.size(); ++i) {
    senders[i] = send_items({runtime, random()}, channel, i * items_per_sender);
  }
  for (auto& receiver : receivers) receiver = receive_items({runtime, random()}, channel);
  auto send_and_close = [&]() -> bh::Task<> {
    co_await bh::when_all(std::move(senders));
    channel.close();
  };
  const auto both = co_await bh::when_all(send_and_close, bh::when_all(std::move(receivers)));

  std::vector<Value> all;
  for (const std::vector<Value>& numbers : std::get<1>(both)) {
    std::vector<Value> least_next(expected.size() / items_per_sender);
    for (const Value number : numbers) {
      Value& least = least_next.at(number / items_per_sender);
      require(number >= std::exchange(least, number + 1), "a sender's items came out of order");
      all.push_back(number);
    }
  }
  std::ranges::sort(all);
  require(all == expected, "an item was lost or doubled");
}

constexpr std::size_t longest_transfer = 16 << 10;

// Each transfer has a buffer of its own, so a sanitizer sees a kernel's or a job's late access.
bh::Task<> send_bytes(Limiter limiter, const bh::Socket& socket, std::span<const std::byte> left) {
  while (!left.empty()) {
    const auto piece = left.first(limiter.length(std::min(left.size(), longest_transfer)));
    const std::vector<std::byte> buffer(piece.begin(), piece.end());
    const bh::Result<void> sent = co_await limiter.run(socket.send_all(std::span(buffer)));
    left = left.subspan(sent ? buffer.size() : bytes_before_stop(sent));
  }
  socket.shutdown();
}

bh::Task<> receive_bytes(Limiter limiter, const bh::Socket& socket, std::vector<std::byte>& all) {
  for (;;) {
    std::vector<std::byte> buffer(limiter.length(longest_transfer));
    bh::Task<bh::Result<std::size_t>> transfer =
        buffer.size() % 2 == 0 ? limiter.run(socket.receive(std::span(buffer)))
                               : limiter.run(socket.receive_all(std::span(buffer)));
    const bh::Result<std::size_t> got = co_await std::move(transfer);
    if (got && got.value() == 0) co_return;
    buffer.resize(got ? got.value() : bytes_before_stop(got));
    all.insert(all.end(), buffer.begin(), buffer.end());
  }
}

bh::Task<> exchange_bytes(bh::Runtime& runtime, Random random) {
  const auto address = bh::Address::local("@bulkhead-stress-exchange-" + std::to_string(getpid()));
  // A small buffer, so that stops find sends half done.
  const bh::SocketOptions options{.send_buffer = 4096, .try_inline = random() % 2 == 0};
  const bh::ListenOptions listening{.accepted = options};
  const bh::Listener listener = co_await runtime.io().listen(address, listening);
  const bh::Socket client = co_await runtime.io().connect(address, options);
  Limiter limiter(runtime, random());
  bh::Socket server;
  while (!server) {
    bh::Result<bh::Socket> accepted = co_await limiter.run(listener.accept());
    if (accepted) {
      server = std::move(accepted).value();
    } else {
      bytes_before_stop(accepted);
    }
  }

  std::vector<std::byte> sent(16 * longest_transfer);
  for (std::byte& byte : sent) byte = static_cast<std::byte>(random());
  std::vector<std::byte> received;
  co_await bh::when_all(send_bytes(limiter, client, sent),
                        receive_bytes({runtime, random()}, server, received));
  require(received == sent, "bytes were lost, doubled or changed");
}

}  // namespace

void play_exchanges(Random& random) {
  bh::Config config;
  config.cpu = {{.workers = 1 + random() % 4}};
  config.io = {{.depth = one_of<std::size_t>(random, {1, 256}),
                .backend = one_of(random, {bh::IoBackend::automatic, bh::IoBackend::fallback})}};
  config.blocking = {{.max_threads = 1 + random() % 2}};
  config.log = [](std::string_view) {};
  config.on_error = [](const bh::ErrorReport& report) {
    fail("an outcome went unobserved: " + bh::message_of(report.error));
  };
  bh::Runtime runtime(config);
  bh::Task<> items = exchange_items(runtime, Random(random()));
  bh::Task<> bytes = exchange_bytes(runtime, Random(random()));
  auto done = runtime.cpu().submit(bh::when_all(std::move(items), std::move(bytes)));
  const auto result = outcome_of(runtime, done);
  require(result.ok(), "an exchange failed: " + result.message());
}

}  // namespace stress
