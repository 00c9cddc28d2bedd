#include "tools/admin/prometheus.hpp"

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>
#include <map>

#include "bulkhead/admin.hpp"
#include "bulkhead/runtime.hpp"
#include "tools/admin/names.hpp"

namespace bulkhead::detail::admin {
namespace {

using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

Labels plus(Labels labels, const char* name, std::string value) {
  labels.push_back({name, std::move(value)});
  return labels;
}

double sample_of(std::uint64_t count) { return static_cast<double>(count); }
double sample_of(std::chrono::duration<double> time) { return time.count(); }

class Families {
 public:
  explicit Families(const Metrics& metrics) {
    gauge("uptime_seconds", "Time since the runtime started.", {}, metrics.uptime);
    for (const PoolMetrics& pool : metrics.pools) add(pool);
  }

  std::vector<prometheus::MetricFamily> take() && { return std::move(families_); }

 private:
  void add(const PoolMetrics& pool) {
    const Labels of{{"pool", escaped(pool.name)}, {"kind", name_of(pool.kind)}};
    const Stats& stats = pool.stats;
    gauge("pool_running", "1 until the pool's shutdown begins.", of,
          pool.state == State::running ? 1U : 0U);
    gauge("pool_threads", "Threads now.", of, stats.threads);
    gauge("pool_max_threads", "The most threads that the pool may have.", of, pool.max_threads);
    gauge("pool_active", "Jobs or IO operations started and unfinished.", of, stats.active);
    gauge("pool_queued", "Jobs or IO operations waiting to start.", of, stats.queued);
    gauge("pool_delayed", "Queued jobs that are not due, and take no room.", of, stats.delayed);
    gauge("pool_parked", "Jobs waiting for room in the queue.", of, stats.parked);
    gauge("pool_most_queued", "The high-water mark of the queue.", of, stats.most_queued);
    gauge("pool_capacity", "Room in the queue, or in all the rings.", of, pool.capacity);
    gauge("pool_room", "What is left of the capacity.", of, stats.room);
    gauge("pool_overrunning", "Jobs still running after their deadline.", of, stats.overrunning);
    gauge("pool_queueing_seconds", "How long the queue has not been empty.", of, pool.queueing_for);
    gauge("pool_full_seconds", "How long the pool has been full.", of, pool.full_for);
    counter("pool_submitted_total", "Jobs or IO operations offered.", of, stats.submitted);
    for (const auto& [status, count] : {std::pair{Status::ok, stats.ok},
                                        {Status::failed, stats.failed},
                                        {Status::rejected, stats.rejected},
                                        {Status::timed_out, stats.timed_out},
                                        {Status::cancelled, stats.cancelled}}) {
      counter("pool_ended_total", "Jobs or IO operations ended, by outcome.",
              plus(of, "status", std::string(to_string(status))), count);
    }
    counter("pool_busy_seconds_total", "Threads' time with work in hand.", of, pool.busy);
    counter("pool_cpu_seconds_total", "Threads' time on a CPU.", of, pool.cpu_time);
    add("pool", "a pool's work", of, pool.timing, 1);
    if (pool.kind != PoolKind::io) {
      histogram("pool_resumption_wait_seconds", "Time until suspended work went on, for a sample.",
                of, pool.resumption_wait, 1);
    }

    const Labels in_pool{of.front()};
    for (const JobMetrics& job : pool.jobs) {
      add("job", "jobs of one name", plus(in_pool, "name", escaped(job.name)), job.timing, 2);
    }
    if (pool.other_names.wait.count() + pool.other_names.run.count() != 0) {
      add("job", "jobs of one name", plus(in_pool, "name", std::string(other_job_names)),
          pool.other_names, 2);
    }
    for (const WorkerMetrics& worker : pool.workers) add(in_pool, worker);
    for (const RingMetrics& ring : pool.rings) add(in_pool, ring);
  }

  void add(const Labels& pool, const WorkerMetrics& worker) {
    const Labels of = plus(plus(pool, "node", std::to_string(worker.node)), "worker",
                           std::to_string(worker.index));
    for (const auto& [distance, count] : {std::pair{"cache", worker.cache_steals},
                                          {"node", worker.node_steals},
                                          {"remote", worker.remote_steals}}) {
      counter("worker_steals_total", "Steals, by the victim's distance.",
              plus(of, "distance", distance), count);
    }
    counter("worker_sleeps_total", "Times that the worker found no work.", of, worker.sleeps);
    counter("worker_busy_seconds_total", "The worker's time with work in hand.", of, worker.busy);
  }

  void add(const Labels& pool, const RingMetrics& ring) {
    const Labels of =
        plus(plus(pool, "node", std::to_string(ring.node)), "ring", std::to_string(ring.index));
    gauge("ring_info", "Names the ring's back end.", plus(of, "backend", name_of(ring.backend)),
          1U);
    gauge("ring_depth", "Places in the ring.", of, ring.depth);
    gauge("ring_in_flight", "Operations that hold a place.", of, ring.in_flight);
    gauge("ring_waiting", "Operations waiting for a place.", of, ring.waiting);
    gauge("ring_watching", "Operations waiting for a descriptor to be ready.", of, ring.watching);
    counter("ring_batches_total", "Batches of requests to the kernel.", of, ring.batches);
    counter("ring_steps_total", "Requests to the kernel.", of, ring.steps);
    counter("ring_read_bytes_total", "Bytes read.", of, ring.bytes_read);
    counter("ring_written_bytes_total", "Bytes written.", of, ring.bytes_written);
    add("ring", "a ring's operations", of, ring.timing, 2);
  }

  void add(const std::string& prefix, const std::string& subject, const Labels& labels,
           const Timing& timing, std::size_t doublings) {
    histogram(prefix + "_wait_seconds", "Time before the start, for " + subject + '.', labels,
              timing.wait, doublings);
    histogram(prefix + "_run_seconds", "Time from start to end, for " + subject + '.', labels,
              timing.run, doublings);
  }

  /// Each bucket is a series to store, so only some bounds are given: from 1 µs to 69 s, so many
  /// `doublings` apart.
  void histogram(const std::string& name, const std::string& help, const Labels& labels,
                 const Histogram& times, std::size_t doublings) {
    constexpr std::size_t first = 11, last = 115;
    static_assert(Histogram::upper_bound(first).count() == 1 << 10);
    static_assert(Histogram::upper_bound(last).count() == std::int64_t{1} << 36);
    auto& out = series(name, help, MetricType::Histogram, labels).histogram;
    for (std::size_t i = 0; i < Histogram::bucket_count; ++i) {
      out.sample_count += times.buckets[i];
      if (i >= first && i <= last && (i - first) % (4 * doublings) == 0) {
        out.bucket.push_back({out.sample_count, sample_of(Histogram::upper_bound(i))});
      }
    }
    out.bucket.push_back({out.sample_count, std::numeric_limits<double>::infinity()});
    out.sample_sum = sample_of(times.total);
  }

  void gauge(const char* name, const char* help, const Labels& labels, auto value) {
    series(name, help, MetricType::Gauge, labels).gauge.value = sample_of(value);
  }

  void counter(const char* name, const char* help, const Labels& labels, auto value) {
    series(name, help, MetricType::Counter, labels).counter.value = sample_of(value);
  }

  prometheus::ClientMetric& series(const std::string& name, const std::string& help,
                                   MetricType type, const Labels& labels) {
    const auto [place, is_new] = places_.try_emplace(name, families_.size());
    if (is_new) families_.push_back({"bulkhead_" + name, help, type, {}});
    prometheus::ClientMetric& metric = families_[place->second].metric.emplace_back();
    metric.label = labels;
    return metric;
  }

  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string, std::size_t> places_;
};

class RuntimeCollectable final : public prometheus::Collectable {
 public:
  explicit RuntimeCollectable(const Runtime& runtime) : runtime_(runtime) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    return Families(runtime_.metrics()).take();
  }

 private:
  const Runtime& runtime_;
};

}  // namespace

std::string prometheus_text(const Metrics& metrics) {
  return prometheus::TextSerializer().Serialize(Families(metrics).take());
}

}  // namespace bulkhead::detail::admin

std::shared_ptr<prometheus::Collectable> bulkhead::prometheus_collectable(const Runtime& runtime) {
  return std::make_shared<detail::admin::RuntimeCollectable>(runtime);
}
