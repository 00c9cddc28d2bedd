// A user's program, built with ThreadSanitizer against a library that was built without. It hands
// plain data from thread to thread in every way that the library orders. With the argument `race`
// it also does so in one way that the library does not.

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bulkhead/bulkhead.hpp>
#include <cstdlib>
#include <iostream>
#include <latch>
#include <numeric>
#include <thread>

namespace bh = bulkhead;
using namespace std::chrono_literals;

namespace {

void expect(bool holds, const char* what) {
  if (holds) return;
  std::cerr << "wrong result: " << what << '\n';
  std::exit(EXIT_FAILURE);
}

/// Holds two pieces of work until both run, and so are on two threads, without ordering them.
class Meeting {
 public:
  void attend() {
    arrived_.fetch_add(1, std::memory_order_relaxed);
    while (arrived_.load(std::memory_order_relaxed) < 2) std::this_thread::yield();
  }

 private:
  std::atomic<int> arrived_{0};
};

struct Failure {
  std::vector<int> data;
};

void submit(bh::Runtime& rt) {
  int data = 1;
  rt.cpu().submit([&] { ++data; }).get();
  rt.blocking().submit([&] { ++data; }, {.timeout = 1h}).get();
  rt.cpu().submit([&] { ++data; }, {.delay = 50us}).get();
  expect(rt.cpu().post([&] { ++data; }) == bh::Status::ok, "post");
  rt.cpu().wait_idle();
  expect(data == 5, "submit");
}

void steal(bh::Runtime& rt) {
  std::vector<int> data(1000, 1);
  rt.run([&] {
    Meeting meeting;
    data[0] = data[1] = 0;
    auto bump = [&](int& item) {
      meeting.attend();
      ++item;
    };
    bh::join([&] { bump(data[0]); }, [&] { bump(data[1]); });
    bh::parallel_for(std::size_t{0}, data.size(), [&](std::size_t i) { ++data[i]; });
  });
  expect(std::reduce(data.begin(), data.end()) == 2000, "steal");
}

/// The library pushes a loop's pieces and all spawned calls, and an entrant has no thread of the
/// library's own.
void loops_and_spawns(bh::Runtime& rt) {
  std::vector<int> data(2);
  auto bump_both = [&](auto algorithm) {
    Meeting meeting;
    for (int& item : data) ++item;
    algorithm([&](std::size_t i) {
      meeting.attend();
      return ++data[i];
    });
  };
  rt.cpu().enter([&] {
    bump_both([](auto bump) { bh::parallel_for(0U, 2U, bump); });
    bump_both([](auto bump) {
      expect(bh::parallel_reduce(0U, 2U, 0, bump, std::plus()) == 8, "a reduction");
    });
    bump_both([](auto bump) {
      bh::scope([&](bh::Spawner& spawner) {
        bh::parallel_for(0U, 2U, [&](std::size_t i) { spawner.spawn([&bump, i] { bump(i); }); });
      });
    });
    bump_both([](auto bump) {
      bh::TaskGraph graph;
      graph.add([] {}).precede(graph.add([&] { bump(0); }), graph.add([&] { bump(1); }));
      graph.run();
    });
  });
  expect(data == std::vector{8, 8}, "loops and spawns");
}

void await_all(bh::Runtime& rt) {
  const int sum = rt.run([&]() -> bh::Task<int> {
    Meeting meeting;
    std::array data{1, 1};
    auto branch = [&](int& item) -> bh::Task<> {
      meeting.attend();
      ++item;
      co_await bh::sleep_for(50us);
      ++item;
      co_await bh::on(rt.blocking(), [&] { ++item; });
      co_await bh::yield();
      ++item;
    };
    co_await bh::when_all(branch(data[0]), branch(data[1]));
    co_return data[0] + data[1];
  });
  expect(sum == 10, "when_all");
}

void exceptions(bh::Runtime& rt) {
  Meeting in_join;
  Meeting in_when_all;
  auto fail = [](Meeting& meeting) {
    meeting.attend();
    throw Failure{{1, 2, 3}};
  };
  auto joined =
      rt.cpu().submit([&] { bh::join([&] { in_join.attend(); }, [&] { fail(in_join); }); });
  joined.wait_for(bh::Duration::never());
  auto awaited =
      rt.cpu().submit(bh::when_all([&] { in_when_all.attend(); }, [&] { fail(in_when_all); }));
  auto chained = rt.blocking().submit([] { throw Failure{{1, 2, 3}}; }).then([] {});
  auto check = [](auto& future) {
    try {
      future.get();
      expect(false, "an exception");
    } catch (Failure& failure) {
      expect(++failure.data[2] == 4, "an exception's data");
    }
  };
  check(joined);
  check(awaited);
  check(chained);
}

void futures(bh::Runtime& rt) {
  using Box = std::unique_ptr<int>;
  auto bump = [](Box box) {
    ++*box;
    return box;
  };
  const bh::Promise<Box> promise(rt.cpu());
  auto promised = promise.future().then(bump).then(rt.blocking(), bump);
  const std::jthread producer([promise] { promise.set_value(std::make_unique<int>(1)); });
  auto submitted = rt.cpu().submit([] { return std::make_unique<int>(1); }).then(bump);
  const auto [a, b] = rt.run(bh::all(std::move(promised), std::move(submitted)));
  expect(*a + *b == 5, "futures");
}

void stops(bh::Runtime& rt) {
  int data = 1;
  auto sleeper = [&]() -> bh::Task<> {
    ++data;
    co_await bh::sleep_for(1h);
  };
  rt.run([&]() -> bh::Task<> {
    const auto result = co_await bh::as_result(bh::with_timeout(100us, sleeper));
    expect(result.status() == bh::Status::timed_out && data == 2, "a timeout");
  });
  auto cancelled = rt.cpu().submit(sleeper);
  cancelled.cancel();
  expect(cancelled.result().status() == bh::Status::cancelled && ++data >= 3, "a cancel");
}

/// A token goes in, and one comes out. Either side may be the last to let go of each.
void stop_tokens(bh::Runtime& rt) {
  int data = 1;
  std::stop_source source;
  std::atomic<bool> listens{false};
  std::atomic<bool> heard{false};
  auto listen = [&] {
    int own = 1;
    const std::stop_callback callback(bh::this_task::stop_token(), [&] {
      data += ++own;
      heard.store(true, std::memory_order_relaxed);
    });
    listens.store(true, std::memory_order_relaxed);
    while (!heard.load(std::memory_order_relaxed)) std::this_thread::yield();
  };
  std::jthread stopper([&, own = source]() mutable {
    while (!listens.load(std::memory_order_relaxed)) std::this_thread::yield();
    ++data;
    own.request_stop();
  });
  auto sleeping = rt.cpu().submit(bh::sleep_for(1h), {.stop_token = source.get_token()});
  auto listening = rt.blocking().submit(listen, {.stop_token = source.get_token()});
  source = std::stop_source(std::nostopstate);
  listening.get();
  expect(sleeping.result().status() == bh::Status::cancelled && data == 4, "a stop token");
}

/// Another thread ends a job that is still queued, and so destroys its closure.
void withdrawal(bh::Runtime& rt) {
  std::stop_source source;
  std::atomic<bool> queued{false};
  std::atomic<bool> ended{false};
  const std::jthread stopper([&] {
    while (!queued.load(std::memory_order_relaxed)) std::this_thread::yield();
    source.request_stop();
  });
  std::latch held(1);
  auto holder = rt.cpu("single").submit([&] {
    held.count_down();
    while (!ended.load(std::memory_order_relaxed)) std::this_thread::yield();
  });
  held.wait();
  auto waiting = rt.cpu("single").submit([data = std::vector{1, 2}] { return data[0]; },
                                         {.stop_token = source.get_token()});
  queued.store(true, std::memory_order_relaxed);
  expect(waiting.result().status() == bh::Status::cancelled, "a withdrawal");
  ended.store(true, std::memory_order_relaxed);
  holder.get();
}

void io(bh::Runtime& rt) {
  std::array<int, 2> ends{};
  expect(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "socketpair");
  for (const char* name : {"ring", "fallback"}) {
    bh::IoPool& pool = rt.io(name);
    std::array<std::byte, 4> buffer{};
    auto read = [&]() -> bh::Task<> {
      const bh::File zeros = co_await pool.open("/dev/zero");
      buffer.fill(std::byte{1});
      co_await zeros.read(buffer, 0);
      expect(buffer[3] == std::byte{0}, "a file");
      co_await pool.read_some(ends[0], buffer);
    };
    auto write = [&]() -> bh::Task<> {
      std::string text = "data";
      co_await pool.write_all(ends[1], text);
      text[0] = 'x';
    };
    rt.run(bh::when_all(read, write));
    expect(buffer[0] == std::byte{'d'}, "a socket");
  }
  for (const int end : ends) close(end);
}

/// The listener is dropped on one thread while another waits in it.
void sockets(bh::Runtime& rt) {
  for (const char* name : {"ring", "fallback"}) {
    bh::IoPool& pool = rt.io(name);
    bh::Listener listener = rt.run(pool.listen(bh::Address::parse("127.0.0.1:0")));
    const auto [client, server] =
        rt.run(bh::when_all(pool.connect(listener.local_address()), listener.accept()));
    std::array<std::byte, 4> buffer{};
    auto received = rt.cpu().submit(server.receive_all(buffer));
    rt.run(client.send_all("data"));
    expect(received.get() == 4 && buffer[0] == std::byte{'d'}, "a connection");
    auto accepting = rt.cpu().submit(listener.accept());
    listener = {};
    expect(!accepting.result().ok(), "a closed listener");
  }
}

[[gnu::noinline]] void planted_race(int& shared) { ++shared; }

/// The signal comes while this thread sleeps, and ThreadSanitizer must still let its handler run.
void signal_from_child(bh::Runtime& rt) {
  const bh::Signals signals{rt.io(), {SIGUSR1}};
  const bh::Process child =
      rt.run(rt.io().spawn({"sh", "-c", "sleep 0.1; kill -USR1 $PPID; cat"},
                           {.input = bh::Stdio::pipe, .output = bh::Stdio::pipe}));
  expect(rt.run(signals.next()) == SIGUSR1, "a signal");
  expect(rt.run(child.communicate("back")).output == "back", "a child's output");
}

}  // namespace

int main(int argc, char** argv) {
  bh::Runtime rt{
      {.cpu = {{.workers = 3}, {.name = "single", .workers = 1}},
       .io = {{.name = "ring"}, {.name = "fallback", .backend = bh::IoBackend::fallback}}}};
  for (int round = 0; round < 30; ++round) {
    for (auto* hand_over : {submit, steal, loops_and_spawns, await_all, exceptions, futures, stops,
                            stop_tokens, withdrawal, io, sockets})
      hand_over(rt);
  }
  signal_from_child(rt);
  if (argc > 1 && std::string_view(argv[1]) == "race") {
    int shared = 0;
    // ThreadSanitizer can miss two accesses in the same instant.
    for (int round = 0; round < 30; ++round) {
      Meeting meeting;
      auto branch = [&] {
        meeting.attend();
        planted_race(shared);
      };
      rt.run([&] { bh::join(branch, branch); });
    }
    std::cout << shared << '\n';
  }
}
