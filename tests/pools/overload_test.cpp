// A pool with default settings that is offered more than it can do, on a manual clock.

#include "tests/pools/rig.hpp"

namespace test {
namespace {

/// One thread serves jobs of length `cost`, while `arrivals` more come in during each.
class Overload {
 public:
  Overload(const Rig& rig, bh::Duration cost) : rig_(rig), cost_(cost) {}

  /// The share of the thread's time that went to jobs that ended in time.
  double offer(int arrivals, int turns) {
    arrivals_ = arrivals;
    turns_left_ = turns;
    served_ = in_time_ = 0;
    REQUIRE(post() == Status::ok);
    rig_.settled();
    return static_cast<double>(in_time_) / served_;
  }

 private:
  Status post() {
    return rig_.pool.post([this] { serve(); }, {.timeout = 50ms});
  }

  void serve() {
    const int arrivals = turns_left_-- > 0 ? arrivals_ : 0;
    for (int i = 0; i < arrivals; ++i) {
      static_cast<void>(post());
      rig_.clock->advance(cost_.chrono() / arrivals);
    }
    if (arrivals == 0) rig_.clock->advance(cost_);
    ++served_;
    in_time_ += bh::this_task::now() < bh::this_task::deadline() ? 1 : 0;
  }

  const Rig& rig_;
  bh::Duration cost_;
  int arrivals_ = 0;
  int turns_left_ = 0;
  int served_ = 0;
  int in_time_ = 0;
};

TEST_CASE("under lasting overload, threads go to jobs that can still end in time") {
  const Kind kind = each_kind();
  for (const auto cost : {1100us, 7000us, 30000us}) {
    const Rig rig(kind);
    CHECK(Overload(rig, cost).offer(10, 400) > 0.9);
  }
}

TEST_CASE("after an overload, a burst that fits its deadlines loses no job") {
  const Rig rig(each_kind());
  Overload overload(rig, 1100us);
  overload.offer(10, 200);
  const bh::Stats before = rig.pool.stats();
  CHECK(before.rejected != 0);
  CHECK(overload.offer(44, 1) == 1);
  CHECK(rig.pool.stats().ok == before.ok + 45);
}

TEST_CASE("jobs that are late through no wait make the pool shed nothing") {
  const Rig rig(each_kind());
  for (int i = 0; i < 100; ++i) Overload(rig, 60ms).offer(0, 0);
  CHECK(Overload(rig, 1100us).offer(44, 1) == 1);
  CHECK(rig.pool.stats().rejected == 0);
}

}  // namespace
}  // namespace test
