// The parts of a pool, each alone: no threads, and jobs that never run.

#include <algorithm>
#include <random>

#include "runtime/pools/admission.hpp"
#include "runtime/pools/load_shedder.hpp"
#include "runtime/pools/permits.hpp"
#include "runtime/pools/running_jobs.hpp"
#include "runtime/pools/stream_pause.hpp"
#include "tests/pools/rig.hpp"
#include "tests/support/seed.hpp"

namespace test {
namespace {

using bh::detail::Admission;
using bh::detail::Job;
using bh::detail::JobTimers;
using bh::detail::LoadShedder;
using bh::detail::Permits;
using bh::detail::Phase;
using JobRef = bh::detail::Ref<Job>;

JobRef idle_job() {
  JobRef job = bh::detail::make_job(Number(one));
  bh::detail::extras_of(*job);
  return job;
}

/// Keeps the jobs in the order in which they came.
struct ListQueue final : bh::detail::JobQueue {
  ListQueue(std::size_t capacity, std::size_t ceiling) {
    admission.set_ceiling(ceiling);
    admission.attach(*this);
    admission.set_capacity(capacity);
  }

  bool try_admit(Job& job) noexcept override {
    if (!admission.try_take_room()) return false;
    requeue(job);
    return true;
  }
  void requeue(Job& job) noexcept override {
    job.state.enqueue();
    jobs.push_back(job);
  }
  bool take_back(Job& job) noexcept override {
    if (!job.state.try_claim()) return false;
    jobs.remove(job);
    return true;
  }
  Job* take_oldest() noexcept override {
    Job* job = jobs.front();
    return job != nullptr && take_back(*job) ? job : nullptr;
  }
  void start(Job& /*job*/) noexcept override {}
  void for_each(const std::function<void(Job&)>& /*visit*/) override {}
  bool has_started_jobs() const noexcept override { return false; }
  bool do_others_wait() const noexcept override { return false; }
  bh::detail::Pace pace() const noexcept override { return {}; }
  void on_free_permit() noexcept override {}
  void release_thread_slot() noexcept override {}
  void tidy() noexcept override {}

  Admission admission;
  bh::detail::JobList jobs;
};

TEST_CASE("admission: the ceiling bounds parked jobs and delayed jobs, each apart") {
  using enum Admission::Outcome;
  ListQueue queue(1, 2);
  std::vector<JobRef> jobs;
  const auto offer = [&](bool is_due, Admission::Patience patience) {
    Job& job = *jobs.emplace_back(idle_job());
    job.extras->is_due = is_due;
    return queue.admission.admit(job, patience);
  };
  for (const auto outcome : {admitted, parked, parked, past_ceiling}) {
    CHECK(offer(true, Admission::Patience::up_to_ceiling) == outcome);
  }
  for (const auto outcome : {admitted, admitted, past_ceiling}) {
    CHECK(offer(false, Admission::Patience::up_to_ceiling) == outcome);
  }
  CHECK(offer(true, Admission::Patience::unbounded) == parked);
  CHECK(offer(true, Admission::Patience::none) == full);
}

TEST_CASE("admission: under any events, jobs keep their order and none is parked beside room") {
  std::mt19937_64 random(seed());
  constexpr std::int64_t capacity = 3;
  ListQueue queue(capacity, 1000);
  std::vector<JobRef> waiting;
  for (int event = 0; event < 5000; ++event) {
    if (waiting.empty() || random() % 2 == 0) {
      queue.admission.admit(*waiting.emplace_back(idle_job()), Admission::Patience::unbounded);
    } else {
      const auto gone = waiting.begin() + static_cast<std::ptrdiff_t>(random() % waiting.size());
      REQUIRE(queue.admission.take(**gone));
      REQUIRE_FALSE(queue.admission.take(**gone));
      waiting.erase(gone);
    }
    const auto queued = std::min(capacity, std::ssize(waiting));
    REQUIRE(queue.admission.queued() == queued);
    REQUIRE(queue.admission.parked() == waiting.size() - static_cast<std::size_t>(queued));
    REQUIRE(std::all_of(waiting.begin(), waiting.begin() + queued,
                        [](const JobRef& job) { return job->state.is(Phase::queued); }));
  }
}

TEST_CASE("permits: one that was inherited is free when the last of its users ends") {
  using enum Permits::Released;
  Permits permits;
  permits.set_limit(1);
  const JobRef parent = idle_job();
  const JobRef child = idle_job();
  const JobRef grandchild = idle_job();
  REQUIRE(permits.try_take());
  CHECK_FALSE(permits.try_take());
  Permits::grant(*parent);
  Permits::inherit(*child, parent.get());
  Permits::inherit(*grandchild, child.get());
  CHECK(Permits::release(*parent) == nothing);
  CHECK(Permits::release(*child) == nothing);
  CHECK(parent->refs.is_shared());  // Its record outlasts it, for its last heir.
  CHECK(Permits::release(*grandchild) == inherited_permit);
  CHECK_FALSE(parent->refs.is_shared());
  CHECK(permits.give_back());
  CHECK(permits.is_any_free());
}

TEST_CASE("running jobs: a job is listed from its beginning to its end, and its times are kept") {
  bh::detail::RunningJobs running;
  const JobRef job = idle_job();
  const auto listed = [&] {
    int count = 0;
    running.for_each([&](const Job&) { ++count; });
    return count;
  };
  Permits::grant(*job);
  job->state.claim();
  job->name_index = running.names.index_of("query");
  CHECK_FALSE(running.try_begin(*job, [] { return false; }));
  CHECK(listed() == 0);
  CHECK(running.try_begin(*job, [] { return true; }));
  CHECK(listed() == 1);
  CHECK(running.permits() == 1);
  running.remove(*job, 5ms, true);
  CHECK(listed() == 0);
  CHECK(running.permits() == 0);
  bh::PoolMetrics metrics;
  running.add_timings(metrics);
  REQUIRE(metrics.jobs.size() == 1);
  CHECK(metrics.jobs[0].name == "query");
  CHECK(metrics.jobs[0].timing.run.count() == 1);
}

void raise_priority(Job& job) noexcept { ++job.priority; }

TEST_CASE("a job's timers: each fires in its time, and none after they are disarmed") {
  const auto clock = std::make_shared<bh::ManualClock>();
  bh::detail::Placer placer(bh::Machine::detect(), false);
  const bh::Plan plan = bh::make_plan(bh::Machine::detect(), {});
  bh::detail::Timers timers(placer, plan.service, clock, [] {});
  const JobRef job = idle_job();
  JobTimers own;
  own.arm<raise_priority>(timers, JobTimers::delay, *job, clock->now() + 1s);
  own.arm<raise_priority>(timers, JobTimers::deadline, *job, clock->now() + 2s);
  clock->advance(1s);
  CHECK(job->priority == 2);
  own.disarm();
  clock->advance(1s);
  CHECK(job->priority == 2);
}

TEST_CASE("a worker pauses behind a stream of jobs, and seldom if each job is waited for") {
  const auto pauses_in_10000 = [](std::uint64_t gap, bool submitter_waits) {
    bh::detail::StreamPause pause;
    std::uint64_t now = 0;
    int pauses = 0;
    for (std::uint64_t search = 0, jobs = 1; search < 10'000; ++search) {
      const std::uint64_t away = pause.is_due(jobs, now) ? bh::detail::StreamPause::length : 0;
      pauses += away != 0 ? 1 : 0;
      now += away + gap;
      jobs = submitter_waits ? 1 : 1 + away / gap;
    }
    return pauses;
  };
  CHECK(pauses_in_10000(500, false) == 10'000);
  CHECK(pauses_in_10000(500, true) < 25);
  CHECK(pauses_in_10000(50'000, false) <= 1);
}

TEST_CASE("shedding: a job is judged by what its own class takes, and only while others wait") {
  LoadShedder shedder;
  static char slow_type = 0;
  static char quick_type = 0;
  const auto job = [](const char& type, std::uint8_t name, std::chrono::nanoseconds left) {
    return bh::detail::TimedJob{&type, name, 100ms - left, left};
  };
  for (int i = 0; i < 20; ++i) shedder.note_success(job(slow_type, 0, 100ms), 20ms);
  CHECK_FALSE(shedder.should_shed(job(slow_type, 0, 25ms), true));
  CHECK(shedder.should_shed(job(slow_type, 0, 10ms), true));
  CHECK_FALSE(shedder.should_shed(job(slow_type, 1, 10ms), true));
  CHECK_FALSE(shedder.should_shed(job(quick_type, 0, 10ms), true));
  CHECK_FALSE(shedder.should_shed(job(slow_type, 0, 10ms), false));
}

TEST_CASE("shedding: late jobs never make it ask for ten seconds") {
  std::mt19937_64 random(seed());
  LoadShedder shedder;
  const char type = 0;
  for (int i = 0; i < 10'000; ++i) {
    const auto seconds = [&] { return std::chrono::seconds(random() % 100); };
    shedder.note_late({&type, 0, seconds(), seconds()}, seconds());
    static_cast<void>(shedder.should_shed({&type, 0, seconds(), 1ms}, true));
    REQUIRE_FALSE(shedder.should_shed({&type, 0, seconds(), 10s}, true));
  }
}

}  // namespace
}  // namespace test
