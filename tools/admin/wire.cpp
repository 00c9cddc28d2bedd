#include "tools/admin/wire.hpp"

#include <array>
#include <concepts>
#include <nlohmann/json.hpp>
#include <set>
#include <type_traits>

#include "tools/admin/names.hpp"

namespace bulkhead::detail::admin {
namespace {

using Json = nlohmann::json;

// Each type lists its fields once, for writing and for reading.

/// Text that the core has escaped.
template <class Text>
struct Phrase {
  Text& text;
};
template <class Text>
Phrase(Text&) -> Phrase<Text>;

template <class T, class Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

void fields(Is<Stats> auto& stats, auto& field) {
  field("submitted", stats.submitted);
  field("ok", stats.ok);
  field("failed", stats.failed);
  field("rejected", stats.rejected);
  field("timed_out", stats.timed_out);
  field("cancelled", stats.cancelled);
  field("queued", stats.queued);
  field("active", stats.active);
  field("overrunning", stats.overrunning);
  field("threads", stats.threads);
  field("room", stats.room);
  field("most_queued", stats.most_queued);
  field("local_steals", stats.local_steals);
  field("remote_steals", stats.remote_steals);
  field("sleeps", stats.sleeps);
  field("bytes_read", stats.bytes_read);
  field("bytes_written", stats.bytes_written);
  field("parked", stats.parked);
  field("delayed", stats.delayed);
}

void fields(Is<Timing> auto& timing, auto& field) {
  field("wait", timing.wait);
  field("run", timing.run);
}

void fields(Is<JobMetrics> auto& job, auto& field) {
  field("name", job.name);
  fields(job.timing, field);
}

void fields(Is<WorkerMetrics> auto& worker, auto& field) {
  field("index", worker.index);
  field("node", worker.node);
  field("serving", worker.serving);
  field("cache_steals", worker.cache_steals);
  field("node_steals", worker.node_steals);
  field("remote_steals", worker.remote_steals);
  field("sleeps", worker.sleeps);
  field("busy_ns", worker.busy);
}

void fields(Is<RingMetrics> auto& ring, auto& field) {
  field("index", ring.index);
  field("node", ring.node);
  field("backend", ring.backend);
  field("depth", ring.depth);
  field("in_flight", ring.in_flight);
  field("waiting", ring.waiting);
  field("watching", ring.watching);
  field("batches", ring.batches);
  field("steps", ring.steps);
  field("bytes_read", ring.bytes_read);
  field("bytes_written", ring.bytes_written);
  fields(ring.timing, field);
}

void fields(Is<PoolMetrics> auto& pool, auto& field) {
  field("name", pool.name);
  field("kind", pool.kind);
  field("state", pool.state);
  fields(pool.stats, field);
  field("max_threads", pool.max_threads);
  field("capacity", pool.capacity);
  field("queueing_for_ns", pool.queueing_for);
  field("full_for_ns", pool.full_for);
  field("busy_ns", pool.busy);
  field("cpu_time_ns", pool.cpu_time);
  fields(pool.timing, field);
  field("resumption_wait", pool.resumption_wait);
  field("jobs", pool.jobs);
  field("other_names", pool.other_names);
  field("workers", pool.workers);
  field("rings", pool.rings);
}

void fields(Is<Throttling> auto& throttling, auto& field) {
  field("quota", throttling.quota);
  field("periods", throttling.periods);
  field("throttled_periods", throttling.throttled_periods);
}

template <class Pair>
  requires Is<Pair, Setting> || Is<Pair, Context::Entry>
void fields(Pair& pair, auto& field) {
  field("key", pair.key);
  field("value", pair.value);
}

void fields(Is<PoolSettings> auto& pool, auto& field) {
  field("pool", pool.pool);
  field("settings", pool.settings);
}

void fields(Is<Snapshot> auto& snapshot, auto& field) {
  field("pid", snapshot.pid);
  field("program", snapshot.program);
  field("cpus", snapshot.cpus);
  field("throttling", snapshot.throttling);
  field("uptime_ns", snapshot.metrics.uptime);
  field("pools", snapshot.metrics.pools);
  field("settings", snapshot.settings);
}

void fields(Is<ThreadInfo> auto& thread, auto& field) {
  field("id", thread.id);
  field("name", thread.name);
  field("pool", thread.pool);
  field("activity", thread.activity);
  field("blocked_in", thread.blocked_in);
  field("job", thread.job);
  field("cpu_time_ns", thread.cpu_time);
}

void fields(Is<AwaitSite> auto& site, auto& field) {
  field("file", site.file);
  field("line", site.line);
  field("function", site.function);
}

void fields(Is<AwaitInfo> auto& await, auto& field) {
  field("what", Phrase{await.what});
  field("holder", await.holder);
  field("chain", await.chain);
  field("count", await.count);
}

void fields(Is<JobInfo> auto& job, auto& field) {
  field("id", job.id);
  field("pool", job.pool);
  field("name", job.name);
  field("stage", job.stage);
  field("age_ns", job.age);
  field("time_left_ns", job.time_left);
  field("stop", job.stop);
  field("context", job.context);
  field("waits_on", job.waits_on);
  field("awaits", job.awaits);
}

void fields(Is<Listing> auto& listing, auto& field) {
  field("threads", listing.dump.threads);
  field("jobs", listing.dump.jobs);
  field("cycles", listing.dump.cycles);
  field("jobs_left_out", listing.jobs_left_out);
}

void fields(Is<RegionProfile> auto& region, auto& field) {
  field("name", region.name);
  field("work_ns", region.work);
  field("span_ns", region.span);
  field("on_critical_path_ns", region.on_critical_path);
}

void fields(Is<Profile> auto& profile, auto& field) {
  field("work_ns", profile.work);
  field("span_ns", profile.span);
  field("strands", profile.strands);
  field("regions", profile.regions);
}

void fields(Is<Change> auto& change, auto& field) {
  field("unix_time_ms", change.time);
  field("pool", change.pool);
  field("key", change.key);
  field("before", change.before);
  field("after", change.after);
}

void fields(Is<Changes> auto& changes, auto& field) { field("changes", changes.changes); }

void fields(Is<WorkerSample> auto& worker, auto& field) {
  field("thread", worker.thread);
  field("state", worker.state);
  field("is_joining", worker.is_joining);
  field("rests", worker.rests);
  field("turns", worker.turns);
  field("job", worker.job);
  field("job_age_ns", worker.job_age);
  field("since_work_began_ns", worker.since_work_began);
  field("since_work_ended_ns", worker.since_work_ended);
  field("busy_ns", worker.busy);
  field("cpu_time_ns", worker.cpu_time);
  field("system_time_ns", worker.system_time);
  field("cpu_wait_ns", worker.cpu_wait);
}

void fields(Is<OwnThreadSample> auto& own, auto& field) {
  field("thread", own.thread);
  field("name", own.name);
  field("cpu_time_ns", own.cpu_time);
}

void fields(Is<PoolSample> auto& sample, auto& field) {
  field("time_ns", sample.time);
  field("process_cpu_time_ns", sample.process_cpu_time);
  field("workers", sample.workers);
  field("own_thread", sample.own_thread);
  field("last_steal", sample.last_steal);
  field("last_join", sample.last_join);
  field("fork_bursts", sample.fork_bursts);
  field("fork_gaps_ns", sample.fork_gaps);
  field("submitted", sample.submitted);
  field("finished", sample.finished);
  field("queued", sample.queued);
  field("parked", sample.parked);
}

void fields(Is<SampleRun> auto& run, auto& field) {
  field("pool", run.pool);
  field("cpus", run.cpus);
  field("samples", run.samples);
  field("cpus_idle_time_ns", run.cpus_idle_time);
}

void fields(Is<SampleRuns> auto& runs, auto& field) { field("pools", runs.pools); }

template <class Enum>
std::string enum_name(Enum value) {
  if constexpr (Is<Enum, PoolKind> || Is<Enum, IoBackend>) {
    return name_of(value);
  } else if constexpr (Is<Enum, WorkerSample::State>) {
    constexpr std::array names{"idle", "searching", "computing", "locked", "blocked"};
    return names.at(static_cast<std::size_t>(value));
  } else {
    return std::string(to_string(value));
  }
}

constexpr PoolKind last_of(PoolKind) { return PoolKind::blocking; }
constexpr IoBackend last_of(IoBackend) { return IoBackend::fallback; }
constexpr State last_of(State) { return State::stopped; }
constexpr Status last_of(Status) { return Status::cancelled; }
constexpr Activity last_of(Activity) { return Activity::joining; }
constexpr JobStage last_of(JobStage) { return JobStage::suspended; }
constexpr WorkerSample::State last_of(WorkerSample::State) { return WorkerSample::State::blocked; }

using WallTime = std::chrono::system_clock::time_point;

struct JsonWriter {
  Json object = Json::object();

  void operator()(const char* key, const auto& value) { object[key] = write(value); }

  template <class T>
  static Json write(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      return value;
    } else if constexpr (std::is_enum_v<T>) {
      return enum_name(value);
    } else {
      JsonWriter writer;
      fields(value, writer);
      return std::move(writer.object);
    }
  }

  template <class T>
  static Json write(const std::vector<T>& values) {
    Json list = Json::array();
    for (const T& value : values) list.push_back(write(value));
    return list;
  }

  template <class T>
  static Json write(const std::optional<T>& value) {
    return value ? write(*value) : Json();
  }

  /// `waits_on`, which the core has escaped.
  static Json write(const std::vector<std::string>& phrases) {
    Json list = Json::array();
    for (const std::string& phrase : phrases) list.push_back(printable(phrase));
    return list;
  }

  static Json write(const Phrase<const std::string>& phrase) { return printable(phrase.text); }
  static Json write(const std::string_view& text) { return escaped(text); }
  static Json write(const std::string& text) { return escaped(text); }
  static Json write(const std::chrono::nanoseconds& time) { return time.count(); }
  static Json write(const WallTime& time) {
    return std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
  }

  static Json write(const Histogram& histogram) {
    Json buckets = Json::array();
    for (std::size_t i = 0; i < Histogram::bucket_count; ++i) {
      if (histogram.buckets[i] == 0) continue;
      buckets.push_back(Json::array({Histogram::upper_bound(i).count(), histogram.buckets[i]}));
    }
    return {{"count", histogram.count()},
            {"total_ns", histogram.total.count()},
            {"p50_ns", histogram.quantile(0.5).count()},
            {"p95_ns", histogram.quantile(0.95).count()},
            {"p99_ns", histogram.quantile(0.99).count()},
            {"buckets", std::move(buckets)}};
  }
};

struct JsonReader {
  const Json& object;

  void operator()(const char* key, auto&& value) const {
    const auto found = object.find(key);
    if (found != object.end() && !found->is_null()) read(*found, value);
  }

  template <class T>
  static void read(const Json& json, T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      value = json.get<T>();
    } else if constexpr (std::is_enum_v<T>) {
      for (int i = 0; i <= static_cast<int>(last_of(T{})); ++i) {
        if (json == enum_name(static_cast<T>(i))) value = static_cast<T>(i);
      }
    } else {
      const JsonReader reader{json};
      fields(value, reader);
    }
  }

  template <class T>
  static void read(const Json& json, std::vector<T>& values) {
    for (const Json& element : json) read(element, values.emplace_back());
  }

  template <class T>
  static void read(const Json& json, std::optional<T>& value) {
    read(json, value.emplace());
  }

  static void read(const Json& json, std::string& text) {
    text = printable(json.get<std::string>());
  }
  static void read(const Json& json, Phrase<std::string>& phrase) { read(json, phrase.text); }
  /// The texts of an `AwaitSite` last as long as the program. One program has only so many.
  static void read(const Json& json, std::string_view& text) {
    static thread_local std::set<std::string> kept;
    text = *kept.insert(printable(json.get<std::string>())).first;
  }
  static void read(const Json& json, std::chrono::nanoseconds& time) {
    time = std::chrono::nanoseconds(json.get<std::int64_t>());
  }
  static void read(const Json& json, WallTime& time) {
    time = WallTime(std::chrono::milliseconds(json.get<std::int64_t>()));
  }

  static void read(const Json& json, Histogram& histogram) {
    histogram.total = decltype(histogram.total)(json.at("total_ns").get<double>());
    std::size_t i = 0;
    for (const Json& bucket : json.at("buckets")) {
      const std::chrono::nanoseconds bound(bucket.at(0).get<std::int64_t>());
      while (i + 1 < Histogram::bucket_count && Histogram::upper_bound(i) < bound) ++i;
      histogram.buckets[i] += bucket.at(1).get<std::uint64_t>();
    }
  }
};

}  // namespace

std::string encode(const Snapshot& snapshot) { return JsonWriter::write(snapshot).dump() + '\n'; }
std::string encode(const Listing& listing) { return JsonWriter::write(listing).dump() + '\n'; }
std::string encode(const Profile& profile) { return JsonWriter::write(profile).dump() + '\n'; }
std::string encode(const Changes& changes) { return JsonWriter::write(changes).dump() + '\n'; }
std::string encode(const SampleRuns& runs) { return JsonWriter::write(runs).dump() + '\n'; }

void decode(std::string_view json, Snapshot& snapshot) {
  JsonReader::read(Json::parse(json), snapshot);
}
void decode(std::string_view json, Listing& listing) {
  JsonReader::read(Json::parse(json), listing);
}
void decode(std::string_view json, Profile& profile) {
  JsonReader::read(Json::parse(json), profile);
}
void decode(std::string_view json, Changes& changes) {
  JsonReader::read(Json::parse(json), changes);
}
void decode(std::string_view json, SampleRuns& runs) { JsonReader::read(Json::parse(json), runs); }

}  // namespace bulkhead::detail::admin
