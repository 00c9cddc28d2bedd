#include "tests/stress/graph.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace stress {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;  // The counters must not hide a race.

Value mix(Value sum, Value next) {
  const Value product = (sum ^ next >> 29) * 0x9e3779b97f4a7c15U + next;
  return product ^ product >> 32;
}

/// From nothing to a few microseconds of work.
Value churn(Value salt) {
  for (Value rounds = salt % 2000; rounds > 0; --rounds) salt = mix(salt, rounds);
  return salt;
}

Value value_of(const Step& step, const std::vector<Value>& children) {
  Value sum = churn(step.salt);
  for (const Value child : children) sum = mix(sum, child);
  return sum;
}

bool is_plain(Kind kind) { return kind < Kind::blocking_hop; }

Step random_step(Random& random, int depth, bool plain) {
  const auto kinds = static_cast<unsigned>(plain ? Kind::blocking_hop : Kind::count);
  Step step{depth == 0 ? Kind::leaf : static_cast<Kind>(random() % kinds), random(), {}};
  if (!plain && depth > 2 && random() % 3 == 0) step.kind = Kind::when_all;
  std::size_t children = 1;
  if (step.kind == Kind::leaf) {
    children = 0;
  } else if (step.kind < Kind::loop) {
    children = 2;
  } else if (step.kind < Kind::pool_hop && step.kind != Kind::blocking_hop) {
    children = 2 + random() % 4;
  }
  while (step.children.size() < children) {
    step.children.push_back(random_step(random, depth - 1, step.kind <= Kind::blocking_hop));
  }
  return step;
}

/// The plain step that this thread is inside.
thread_local const Step* innermost = nullptr;

bool contains(const Step& tree, const Step& wanted) {
  for (const Step& child : tree.children) {
    if (&child == &wanted || contains(child, wanted)) return true;
  }
  return false;
}

Value run_plain(World& world, const Step& step) {
  require(innermost == nullptr || contains(*innermost, step), "a joiner ran unrelated work");
  struct Inside {
    const Step* outer;
    ~Inside() { innermost = outer; }
  } const inside{std::exchange(innermost, &step)};
  world.steps.fetch_add(1, relaxed);

  std::vector<Value> values(step.children.size());
  auto child = [&](std::size_t i) { values[i] = run_plain(world, step.children[i]); };
  if (step.kind == Kind::join) {
    bh::join([&] { child(0); }, [&] { child(1); });
  } else if (step.kind == Kind::failing_join) {
    try {
      bh::join([&] { child(0); }, [] { throw Planted{}; }, [&] { child(1); });
      fail("join lost an exception");
    } catch (const Planted&) {
      bh::this_task::throw_if_stopped();  // The failure hides a stop of the last branch.
    }
  } else if (step.kind == Kind::loop) {
    bh::parallel_for(std::size_t{0}, values.size(), child);
  } else if (step.kind == Kind::long_loop) {
    const std::size_t stride = 1 + step.salt % 2000;
    const auto item = [&](std::size_t i) { return i % stride == 0 ? child(i / stride), 0U : 1U; };
    const auto count = [&] {
      return bh::parallel_reduce(0, values.size() * stride, 0U, item, std::plus());
    };
    const std::size_t others = step.salt % 3 == 0 ? world.runtime.cpu().enter(count) : count();
    require(others == values.size() * (stride - 1), "a loop lost items");
  } else if (step.kind == Kind::scope) {
    bh::scope([&](bh::Spawner& spawner) {
      const auto spawn = [&](std::size_t i) { spawner.spawn([&child, i] { child(i); }); };
      spawn(0);
      if (step.salt % 2 == 0) return bh::parallel_for(1U, values.size(), spawn);
      for (std::size_t i = 1; i < values.size(); ++i) spawn(i);
    });
  }
  return value_of(step, values);
}

std::chrono::microseconds short_time(const Step& step) {
  return std::chrono::microseconds(step.salt % 400);
}

bh::Task<> read_file(World& world, const Step& step) {
  bh::File file = co_await world.runtime.io().open(world.data_path);
  const std::size_t index = step.salt % DataFile::words;
  Value word = 0;
  co_await file.read(std::as_writable_bytes(std::span(&word, 1)), index * sizeof word);
  require(word == mix(1, index), "a read gave the wrong bytes");
  if (step.salt % 2 == 0) co_await file.close();
}

/// The reader is waiting while the child runs, so stops find it in flight.
bh::Task<Value> run_through_pipe(World& world, const Step& child) {
  struct Pipe {
    Pipe() { require(pipe2(ends.data(), O_CLOEXEC) == 0, "cannot make a pipe"); }
    ~Pipe() {
      for (const int end : ends) close(end);
    }
    std::array<int, 2> ends{};
  } const pipe;
  bh::IoPool& io = world.runtime.io();
  Value received = 0;
  auto read = [&]() -> bh::Task<> {
    co_await io.read_some(pipe.ends[0], std::as_writable_bytes(std::span(&received, 1)));
  };
  auto write = [&]() -> bh::Task<> {
    const Value sent = co_await run(world, child);
    co_await io.write_all(pipe.ends[1], std::as_bytes(std::span(&sent, 1)));
  };
  co_await bh::when_all(read, write);
  co_return received;
}

/// A stop may find the listener in `accept`, or either end in a receive.
bh::Task<Value> run_through_socket(World& world, const Step& step) {
  static std::atomic<std::uint64_t> names{0};
  const std::string name =
      "@bulkhead-stress-" + std::to_string(getpid()) + '-' + std::to_string(names++);
  bh::IoPool& io = world.runtime.io();
  const bh::SocketOptions options{.try_inline = step.salt % 2 == 0};
  const bh::ListenOptions listening{.accepted = options};
  const bh::Listener listener = co_await io.listen(bh::Address::local(name), listening);
  Value received = 0;
  bh::Socket server;
  auto serve = [&]() -> bh::Task<> {
    server = co_await listener.accept();
    co_await server.receive_all(std::as_writable_bytes(std::span(&received, 1)));
  };
  bh::Socket client;
  auto call = [&]() -> bh::Task<> {
    client = co_await io.connect(bh::Address::local(name), options);
    const Value sent = co_await run(world, step.children[0]);
    co_await client.send_all(std::as_bytes(std::span(&sent, 1)));
  };
  co_await bh::when_all(serve, call);
  co_return received;
}

bh::Task<Value> run_on_node(World& world, const Step& child, int node) {
  const Value value = co_await run(world, child);
  // A job that starts on a node without workers goes where it can.
  require(world.is_resizing || bh::this_task::node() == node, "a strict job left its node");
  co_return value;
}

bh::Future<Value> submit_to_node(World& world, const Step& step) {
  bh::CpuPool& pool = world.runtime.cpu();
  const int node = world.nodes[step.salt % world.nodes.size()];
  try {
    return pool.submit(run_on_node(world, step.children[0], node),
                       {.node = node, .strict_node = true});
  } catch (const bh::UsageError&) {
    require(world.is_resizing, "a node with workers refused a strict job");
    return pool.submit(run(world, step.children[0]), {.node = node});
  }
}

bh::Task<Value> fail_soon() {
  co_await bh::yield();
  throw Planted{};
}

bool may_stop_child(Kind kind) { return kind >= Kind::timeout; }

/// Runs the step's only child in the step's own way, which may not come to a value.
bh::Task<Value> attempt(World& world, const Step& step) {
  bh::CpuPool& pool = world.runtime.cpu();
  const Step& child = step.children[0];
  switch (step.kind) {
    case Kind::blocking_hop:
      co_return co_await bh::on(world.runtime.blocking(), [&] { return run_plain(world, child); });
    case Kind::pool_hop:
      co_return co_await bh::on(world.runtime.cpu(step.salt % 2 == 0 ? "main" : "side"),
                                run(world, child));
    case Kind::future:
      co_return co_await pool.submit(run(world, child));
    case Kind::strict_future:
      co_return co_await submit_to_node(world, step);
    case Kind::then: {
      auto flip = [](Value value) { return ~value; };
      co_return co_await pool.submit(run(world, child)).then(flip).then(flip);
    }
    case Kind::promise: {
      const Value value = co_await run(world, child);
      const bh::Promise<Value> promise(pool);
      bh::Future<Value> future = promise.future();
      require(world.runtime.blocking().post([=] { promise.set_value(value); }) == bh::Status::ok,
              "a pool with room refused a job");
      co_return co_await std::move(future);
    }
    case Kind::post:
      if (pool.post([&world] { world.posts_not_run.fetch_sub(1, relaxed); }) == bh::Status::ok) {
        world.posts_not_run.fetch_add(1, relaxed);
      }
      break;
    case Kind::sleep:
      co_await bh::sleep_for(short_time(step));
      break;
    case Kind::yield:
      co_await bh::yield();
      break;
    case Kind::file:
      co_await read_file(world, step);
      break;
    case Kind::pipe:
      co_return co_await run_through_pipe(world, child);
    case Kind::socket:
      co_return co_await run_through_socket(world, step);
    case Kind::timeout:
      co_return co_await bh::with_timeout(short_time(step), run(world, child));
    case Kind::job_deadline: {
      const bh::JobOptions options{.timeout = short_time(step)};
      co_return co_await pool.submit(run(world, child), options);
    }
    case Kind::cancel: {
      bh::Future<Value> future = pool.submit(run(world, child));
      if (step.salt % 3 != 0) co_await bh::sleep_for(short_time(step) / 4);
      future.cancel();
      co_return co_await std::move(future);
    }
    case Kind::race: {
      auto [winner, results] = co_await bh::when_any(run(world, child), run(world, child));
      co_return (winner == 0 ? std::get<0>(results) : std::get<1>(results)).value();
    }
    case Kind::failing_sibling:
      co_await bh::when_all(run(world, child), fail_soon());
      fail("when_all lost an exception");
    default:
      fail("a step with one child has the wrong kind");
  }
  co_return co_await run(world, child);
}

bh::Task<Value> run_only_child(World& world, const Step& step) {
  try {
    co_return co_await attempt(world, step);
  } catch (const bh::Rejected&) {  // NOLINT(bugprone-empty-catch): the pool may be full
  } catch (const bh::Stopped&) {
    // The clock may be ahead of the timer that stops this step.
    if (bh::this_task::stop_requested() || bh::this_task::now() >= bh::this_task::deadline()) throw;
    require(may_stop_child(step.kind), "work was stopped that nobody had asked to stop");
    world.stops.fetch_add(1, relaxed);
  } catch (const Planted&) {
    require(step.kind == Kind::failing_sibling, "an exception came out in the wrong place");
  }
  co_return co_await run(world, step.children[0]);
}

bh::Task<std::vector<Value>> run_children(World& world, const Step& step) {
  if (step.kind == Kind::all_futures) {
    std::vector<bh::Future<Value>> futures;
    futures.reserve(step.children.size());
    for (const Step& child : step.children) {
      futures.push_back(world.runtime.cpu().submit(run(world, child)));
    }
    auto result = co_await bh::as_result(bh::all(std::move(futures)));
    if (result.status() != bh::Status::rejected) co_return std::move(result).value();
  }
  std::vector<bh::Task<Value>> tasks;
  tasks.reserve(step.children.size());
  for (const Step& child : step.children) tasks.push_back(run(world, child));
  if (step.kind != Kind::sequence) co_return co_await bh::when_all(std::move(tasks));
  std::vector<Value> values;
  values.reserve(tasks.size());
  for (bh::Task<Value>& task : tasks) values.push_back(co_await std::move(task));
  co_return values;
}

}  // namespace

Step random_graph(Random& random) {
  return random_step(random, 2 + static_cast<int>(random() % 6), false);
}

Value run_serially(const Step& step) {
  std::vector<Value> values;
  values.reserve(step.children.size());
  for (const Step& child : step.children) values.push_back(run_serially(child));
  return value_of(step, values);
}

bh::Task<Value> run(World& world, const Step& step) {
  struct Frame {
    std::atomic<std::int64_t>& live;
    ~Frame() { live.fetch_sub(1, relaxed); }
  } const frame{world.live_frames};
  world.live_frames.fetch_add(1, relaxed);
  require(innermost == nullptr, "a joiner ran a coroutine");
  if (is_plain(step.kind)) co_return run_plain(world, step);

  world.steps.fetch_add(1, relaxed);
  const std::string_view pool = bh::this_task::pool_name();
  std::vector<Value> values;
  if (step.children.size() == 1) {
    values.push_back(co_await run_only_child(world, step));
  } else {
    values = co_await run_children(world, step);
  }
  require(bh::detail::this_thread.role == bh::detail::Role::compute &&
              bh::this_task::pool_name() == pool,
          "a coroutine went on outside its pool");
  co_return value_of(step, values);
}

DataFile::DataFile() : file_(std::tmpfile()) {
  require(file_ != nullptr, "cannot make a temporary file");
  for (std::size_t i = 0; i < words; ++i) {
    const Value word = mix(1, i);
    std::fwrite(&word, sizeof word, 1, file_);
  }
  require(std::fflush(file_) == 0, "cannot write a temporary file");
}

DataFile::~DataFile() { std::fclose(file_); }

std::string DataFile::path() const { return "/proc/self/fd/" + std::to_string(fileno(file_)); }

}  // namespace stress
