// The rules that read samples of a compute pool, on made-up programs of known shape.

#include <vector>

#include "tests/admin/scene.hpp"
#include "tests/admin/support.hpp"

using namespace test::advice;

namespace {

using bulkhead::detail::PoolSample;
using bulkhead::detail::WorkerSample;

/// A stretch of time in which each worker does one thing.
struct Stretch {
  int samples = 10;
  /// A letter for each worker: computing, idle, joining, locked, blocked, or woken with no CPU yet.
  std::string workers = "cccc";
  bool is_split = false;  ///< Forks have been stolen, and their caller has not gone on.
  bool main_computes = false;
  int arrivals = 0;         ///< Jobs, at its start.
  int steady_arrivals = 0;  ///< Jobs, before each sample.
  int finishes = 0;
  int turns = 1;  ///< Of each computing worker, before each sample.
  std::optional<nanoseconds> job_age{};
  std::optional<nanoseconds> fork_gap{};
  double on_cpu = 1;
  double in_kernel = 0;
};

/// Repeats `stretches` for the ten seconds of a scene, with a sample every 5 ms.
class Program : public Scene {
 public:
  explicit Program(const std::vector<Stretch>& stretches)
      : Scene(PoolKind::cpu, stretches.front().workers.size()) {
    seen.before.cpus = seen.after.cpus = now().max_threads;
    sample_.workers.resize(now().max_threads);
    for (int taken = 0; taken < 2000;) {
      for (const Stretch& stretch : stretches) {
        sample_.submitted += stretch.arrivals;
        (stretch.is_split ? sample_.last_steal : sample_.last_join) = taken + 1;
        for (int i = 0; i < stretch.samples; ++i, ++taken) add_sample(stretch, taken % 50 == 0);
      }
    }
  }

  Program& waits(const std::string& what) {
    for (Dump& dump : seen.dumps) add_job(dump, JobStage::suspended).waits_on = {what};
    return *this;
  }

  Program& resumptions(nanoseconds wait) {
    for (int i = 0; i < 100; ++i) now().resumption_wait.add(wait);
    return *this;
  }

  /// Other processes use all the CPU time that this one leaves.
  Program& beside_other_processes() {
    for (auto& run : seen.runs) run.cpus_idle_time = 0s;
    return *this;
  }

  /// The kinds of the findings, or else "cannot tell" or "sound".
  std::string outcome() const {
    const Advice advice = advise(seen);
    std::string kinds;
    for (const Finding& finding : advice.findings)
      kinds += (kinds.empty() ? "" : " ") + finding.kind;
    return !kinds.empty() ? kinds : advice.doubts.empty() ? "sound" : "cannot tell";
  }

 private:
  static constexpr nanoseconds period = 5ms;
  static nanoseconds part(double share) { return std::chrono::round<nanoseconds>(share * period); }

  void add_sample(const Stretch& stretch, bool begins_run) {
    sample_.time += period;
    sample_.submitted += stretch.steady_arrivals;
    sample_.finished = std::min(sample_.finished + stretch.finishes, sample_.submitted);
    sample_.queued = sample_.submitted - sample_.finished;
    for (std::size_t i = 0; i < sample_.workers.size(); ++i) {
      sample_.workers[i].thread = static_cast<int>(i + 1);
      sample_.workers[i].job = stretch.job_age ? i : 0;
      advance(sample_.workers[i], stretch.workers[i], stretch);
    }
    sample_.own_thread.reset();
    if (stretch.main_computes) {
      sample_.own_thread = {99, "main", main_cpu_time_ += period};
      sample_.process_cpu_time += period;
    }
    if (begins_run) seen.runs.push_back({"p", sample_.workers.size(), {}});
    seen.runs.back().samples.push_back(sample_);
    seen.runs.back().cpus_idle_time = seen.after.cpus * sample_.time - sample_.process_cpu_time;
  }

  void advance(WorkerSample& worker, char doing, const Stretch& stretch) {
    using enum WorkerSample::State;
    const bool had_work = worker.state >= computing;
    worker.state = doing == 'c'   ? computing
                   : doing == 'l' ? locked
                   : doing == 'b' ? blocked
                   : doing == 'w' ? searching
                                  : idle;
    const bool has_work = worker.state >= computing;
    worker.is_joining = doing == 'j';
    worker.rests += had_work && !has_work ? 1 : 0;
    worker.since_work_began = (has_work && !had_work ? 0s : worker.since_work_began) + period;
    worker.since_work_ended = (had_work && !has_work ? 0s : worker.since_work_ended) + period;
    worker.job_age = has_work && stretch.job_age
                         ? std::optional(*stretch.job_age + worker.since_work_began)
                         : std::nullopt;
    worker.busy += has_work ? period : 0s;
    const double waiting = doing == 'c' ? 1 - stretch.on_cpu : doing == 'w' ? 1 : 0;
    worker.cpu_wait = worker.cpu_wait.value_or(0s) + part(waiting);
    if (doing != 'c') return;
    worker.turns += stretch.turns;
    worker.cpu_time += part(stretch.on_cpu);
    worker.system_time += part(stretch.on_cpu * stretch.in_kernel);
    sample_.process_cpu_time += part(stretch.on_cpu);
    sample_.fork_bursts += stretch.fork_gap ? 1 : 0;
    sample_.fork_gaps += stretch.fork_gap.value_or(0s);
  }

  PoolSample sample_;
  nanoseconds main_cpu_time_{};
};

const Stretch even_loop{.is_split = true};

}  // namespace

TEST_CASE("a healthy loop gets no finding, and no promise beyond what was seen") {
  const Program loops({{.samples = 40, .is_split = true}, {.samples = 1, .workers = "ciii"}});
  CHECK(loops.outcome() == "sound");
  CHECK_HAS(loops.text(), "No fault found. Workers that spin");
  CHECK(Program({{.is_split = true, .fork_gap = 1us}}).outcome() == "sound");
}

TEST_CASE("a batch's long queue is no fault, unless the user minds each job's wait") {
  const auto with_queue = [](const Stretch& stretch) {
    Program program({stretch});
    program.ran(8000, 2s, 5ms, 5ms).threads(4, Activity::computing).queue(1000);
    return program;
  };
  Program at_once = with_queue({.samples = 2000, .arrivals = 9000, .finishes = 4});
  CHECK(at_once.outcome() == "sound");
  CHECK_HAS(at_once.text(), "looks like a batch");
  CHECK_HAS(at_once.text(), "capacity = 800 jobs/s served x 100ms tolerable wait = 80");
  at_once.seen.is_wait_given = true;
  CHECK(at_once.outcome() == "compute_saturated");
  CHECK(with_queue({.samples = 300, .arrivals = 1200, .finishes = 4}).outcome() == "sound");

  CHECK(with_queue({.steady_arrivals = 5, .finishes = 4}).outcome() == "compute_saturated");
  CHECK(with_queue({.samples = 20, .arrivals = 100, .finishes = 4}).outcome() ==
        "compute_saturated");
}

TEST_CASE("a serial section is named, in a job or in the program's own thread") {
  const Program in_job({even_loop, {.workers = "ciii"}});
  CHECK(in_job.outcome() == "serial_section");
  CHECK_HAS(in_job.text(), "one thread computing: 1000 of 2000 samples");
  CHECK_HAS(in_job.text(), "Make that part parallel");
  const Program in_main(
      {{.arrivals = 40, .finishes = 4}, {.workers = "iiii", .main_computes = true}});
  CHECK(in_main.outcome() == "serial_section");
  CHECK_HAS(in_main.text(), "thread \"main\" computes");
}

TEST_CASE("the serial stage of a pipeline is not taken for the end of a split") {
  Program pipeline({{.samples = 2}, {.workers = "ciii"}});
  for (auto& run : pipeline.seen.runs) {
    for (PoolSample& sample : run.samples) sample.last_steal = 1, sample.last_join = 0;
  }
  CHECK(pipeline.outcome() == "serial_section");
}

TEST_CASE("an imbalanced split is named, whoever has the long part") {
  const Program caller({even_loop, {.workers = "ciii", .is_split = true}});
  CHECK(caller.outcome() == "imbalanced_split");
  CHECK_HAS(caller.text(), "many more parts");
  CHECK(Program({even_loop, {.workers = "jcci"}}).outcome() == "imbalanced_split");

  const auto jobs = [](nanoseconds age_at_start) {
    return Program({{.arrivals = 4, .job_age = 0s},
                    {.workers = "ciii", .job_age = age_at_start},
                    {.samples = 1, .workers = "iiii", .finishes = 4}});
  };
  CHECK(jobs(0s).outcome() == "imbalanced_split");
  CHECK(jobs(1h).outcome() == "serial_section");  // That job submitted the batch.
}

TEST_CASE("idleness that waits for a CPU explain is not blamed on the program") {
  Program preempted(
      {{.is_split = true, .on_cpu = 0.5}, {.workers = "jcii", .is_split = true, .on_cpu = 0.01}});
  CHECK(preempted.beside_other_processes().outcome() == "workers_off_cpu");
  Program woken({{.is_split = true, .on_cpu = 0.5}, {.workers = "cwww", .on_cpu = 0.5}});
  CHECK(woken.beside_other_processes().outcome() == "workers_off_cpu");
  Program both({{.is_split = true, .on_cpu = 0.4}, {.workers = "ciii", .on_cpu = 0.4}});
  CHECK(both.beside_other_processes().outcome() == "serial_section workers_off_cpu");
}

TEST_CASE("other processes are blamed only if they use the pool's CPUs") {
  Program crowded({{.is_split = true, .on_cpu = 0.5}});
  CHECK(crowded.outcome() == "cannot tell");
  CHECK(crowded.beside_other_processes().outcome() == "workers_off_cpu");
  CHECK_HAS(crowded.text(), "2 by the workers, 2 by other processes");
}

TEST_CASE("a contended lock is named, whether threads or coroutines wait for it") {
  Program held_long({{.workers = "clll"}});
  held_long.threads(3, Activity::blocked).threads(1, Activity::computing);
  CHECK(held_long.verdict() == "contended_lock work");
  CHECK_HAS(held_long.text(), "asleep on a mutex: 75%");
  CHECK(Program({{.in_kernel = 0.4}, {.samples = 1, .workers = "cccl"}}).outcome() ==
        "contended_lock");

  CHECK(Program({{.workers = "ciii"}}).waits("a mutex").outcome() == "contended_lock");
  CHECK(Program({even_loop}).waits("a mutex").outcome() == "sound");
  CHECK(Program({{.workers = "ciii"}}).waits("read \"mutex\"").outcome() == "serial_section");
}

TEST_CASE("forks and jobs that are too fine are named") {
  const Program forks({{.is_split = true, .fork_gap = 8ns}});
  CHECK(forks.outcome() == "too_fine");
  CHECK_HAS(forks.text(), "work between two forks: 8ns");
  const Program jobs({{.steady_arrivals = 40'000, .finishes = 40'000, .turns = 10'000}});
  CHECK(jobs.outcome() == "too_fine");
  CHECK_HAS(jobs.text(), "8M turns/s = 500ns");
  // A scope that spawns its few long calls in a row.
  CHECK(Program({{.samples = 1, .is_split = true, .fork_gap = 20ns}, even_loop}).outcome() ==
        "sound");
}

TEST_CASE("a backlog of resumptions is named in a service, and where the wait is too long") {
  const auto busy = [] { return Program({{.turns = 25}}); };
  CHECK(busy().resumptions(20ms).waits("receive on descriptor 9").outcome() ==
        "resumption_backlog");
  Program late = busy();
  CHECK(late.resumptions(300ms).outcome() == "sound");  // The tasks of one job.
  late.now().stats.active = 6000;
  CHECK(late.outcome() == "resumption_backlog");
  CHECK_HAS(late.text(), "20k turns/s x 300ms mean wait = 6000");
  CHECK(busy().resumptions(100us).waits("a sleep").outcome() == "sound");
  Program batch({{.samples = 2000, .arrivals = 9000, .finishes = 4, .turns = 25}});
  CHECK(batch.resumptions(300ms).outcome() == "sound");
}

TEST_CASE("advice says that it cannot tell where the evidence fits no rule") {
  const Stretch light{.workers = "ciii", .steady_arrivals = 1, .finishes = 1};
  CHECK(Program({light}).outcome() == "cannot tell");
  CHECK(Program({light}).waits("accept on descriptor 3").outcome() == "sound");
  CHECK(Program({{.workers = "cccb"}}).outcome() == "cannot tell");
  CHECK(Program({{.in_kernel = 0.6}}).outcome() == "cannot tell");
  CHECK(Program({{.workers = "c"}}).outcome() == "cannot tell");

  Program glimpsed({even_loop});
  glimpsed.seen.runs.resize(1);
  glimpsed.seen.runs[0].samples.resize(5);
  CHECK_HAS(glimpsed.text(), "Cannot tell. Pool \"p\" was sampled only 5 times");
  CHECK(!test::has(glimpsed.text(), "No fault"));
}
