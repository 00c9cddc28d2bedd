#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "tests/stress/scenarios.hpp"

namespace stress {
namespace {

/// A tree of jobs, in which each starts its children in a way that its seed picks.
class Flood {
 public:
  static constexpr int fan_out = 6;
  static constexpr int depth = 3;

  static constexpr std::uint64_t jobs_in_tree() {
    std::uint64_t jobs = 1;
    for (int level = 0; level < depth; ++level) jobs = 1 + fan_out * jobs;
    return jobs;
  }

  Flood(bh::Runtime& runtime, std::uint64_t trees)
      : pools_{&runtime.cpu(), &runtime.blocking()},
        expected_(trees * jobs_in_tree()),
        all_ran_(runtime.cpu()) {}

  /// Ready once as many jobs have begun as the trees have.
  bh::Future<void> all_ran() const { return all_ran_.future(); }

  /// `pool` is the one that it runs in.
  bh::Task<> grow(bh::Pool& pool, std::uint64_t seed, int levels) {
    const std::uint64_t ran = 1 + ran_.fetch_add(1, std::memory_order_relaxed);
    require(ran <= expected_, "a job ran twice");
    if (ran == expected_) all_ran_.set_value();
    if (levels == 0) co_return;
    std::minstd_rand random(static_cast<std::uint32_t>(seed));
    const auto way = static_cast<Way>(random() % static_cast<unsigned>(Way::count));
    // Only work in the same pool is awaited: two pools with a small `max_active` may stop each
    // other.
    bh::Pool& target = way < Way::awaited_submit ? *pools_[random() % pools_.size()] : pool;
    std::vector<bh::Task<>> children(fan_out);
    for (bh::Task<>& child : children) child = grow(target, random(), levels - 1);

    if (way == Way::batch) {
      const bh::BatchOptions options{.window = random() % 8};
      const auto results = co_await bh::submit_batch(pool, std::move(children), options);
      for (const bh::Result<void>& result : results) result.value();
      co_return;
    }
    std::vector<bh::Future<void>> futures;
    for (bh::Task<>& child : children) {
      if (way == Way::awaited_submit) {
        co_await pool.submit(std::move(child));
      } else if (way == Way::all_futures) {
        futures.push_back(pool.submit(std::move(child)));
      } else if (way == Way::dropped_submit) {
        target.submit(std::move(child));
      } else {
        const std::chrono::microseconds delay(way == Way::delayed_post ? random() % 500 : 0);
        require(target.post(std::move(child), {.delay = delay}) == bh::Status::ok,
                "a post from a job was refused");
      }
    }
    if (!futures.empty()) co_await bh::all(std::move(futures));
  }

 private:
  enum class Way : unsigned char {
    post,
    delayed_post,
    dropped_submit,
    awaited_submit,
    all_futures,
    batch,
    count,
  };

  std::array<bh::Pool*, 2> pools_;
  std::uint64_t expected_;
  bh::Promise<void> all_ran_;
  std::atomic<std::uint64_t> ran_{0};
};

template <class PoolConfig>
PoolConfig with_small_bounds(Random& random, PoolConfig pool) {
  pool.capacity = one_of<std::size_t>(random, {0, 1, 4, 16});
  pool.max_active = one_of<std::size_t>(random, {1, 3, 16, pool.max_active});
  return pool;
}

}  // namespace

void play_overload(Random& random) {
  bh::Config config;
  config.cpu = {with_small_bounds(random, bh::CpuPoolConfig{.workers = 1 + random() % 4})};
  config.io = {};
  config.blocking = {
      with_small_bounds(random, bh::BlockingPoolConfig{.max_threads = 1 + random() % 3})};
  config.log = [](std::string_view) {};
  config.on_error = [](const bh::ErrorReport& report) {
    fail("a job past the bounds was lost: " + bh::message_of(report.error));
  };
  const std::uint64_t trees = 1 + random() % 8;
  bh::Runtime runtime(config);
  Flood flood(runtime, trees);
  bh::Future<void> all_ran = flood.all_ran();
  const std::array<bh::Pool*, 2> pools{&runtime.cpu(), &runtime.blocking()};

  // More jobs than fit, and not due before the round's end.
  std::vector<bh::Future<void>> distant;
  runtime.run([&, count = one_of(random, {0, 20})] {
    for (int i = 0; i < count; ++i) {
      for (bh::Pool* pool : pools) {
        distant.push_back(pool->submit([] {}, {.delay = std::chrono::hours(1)}));
      }
    }
  });

  for (std::uint64_t i = 0; i < trees; ++i) {
    bh::Pool& pool = *pools[random() % pools.size()];
    require(pool.post(flood.grow(pool, random(), Flood::depth)) == bh::Status::ok,
            "a post that may wait was refused");
  }
  require(outcome_of(runtime, all_ran).ok(), "a job never ran");

  for (bh::Future<void>& job : distant) {
    job.cancel();
    require(job.result().status() == bh::Status::cancelled, "a delayed job ended by itself");
  }
  for (bh::Pool* pool : pools) pool->wait_idle();
  for (const bh::Pool* pool : pools) require_at_rest(*pool);
}

}  // namespace stress
