#include "tools/admin/routes.hpp"

#include <charconv>
#include <cstdint>
#include <map>
#include <set>
#include <sstream>

#include "bulkhead/detail/base/for_admin.hpp"
#include "bulkhead/runtime.hpp"
#include "runtime/base/small_file.hpp"
#include "runtime/base/text.hpp"
#include "tools/admin/config.hpp"
#include "tools/admin/prometheus.hpp"
#include "tools/admin/sampling.hpp"
#include "tools/admin/wire.hpp"

namespace bulkhead::detail::admin {
namespace {

Reply refusal(int status, std::string_view why) {
  return {status, "text/plain; charset=utf-8", printable(why) + '\n'};
}

std::size_t parameter(const Request& request, const std::string& name, std::size_t left_out,
                      std::size_t most) {
  const auto found = request.parameters.find(name);
  if (found == request.parameters.end()) return left_out;
  const std::string& text = found->second;
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 1 || value > most) {
    throw UsageError(name + " is " + in_quotes(text) + "; it must be from 1 to " +
                     std::to_string(most));
  }
  return value;
}

std::optional<Throttling> throttling_now() {
  const std::optional<CpuLimit> limit = tightest_cpu_limit();
  if (!limit) return std::nullopt;
  Throttling throttling{.quota = limit->cpus};
  std::istringstream lines(read_small_file(limit->folder + "/cpu.stat"));
  std::string key;
  for (std::uint64_t value = 0; lines >> key >> value;) {
    if (key == "nr_periods") throttling.periods = value;
    if (key == "nr_throttled") throttling.throttled_periods = value;
  }
  return throttling;
}

}  // namespace

Routes::Routes(Runtime& runtime, std::optional<ConfigFile> file)
    : runtime_(runtime), file_(std::move(file)), cpus_(runtime.plan().machine.cpus.size()) {}

Reply Routes::for_anyone(const Request& request) const {
  if (request.path != "/metrics") return refusal(404, "this port serves /metrics alone");
  if (request.method != "GET") return refusal(405, "use GET");
  return {.type = "text/plain; version=0.0.4; charset=utf-8",
          .body = prometheus_text(runtime_.metrics())};
}

Reply Routes::for_owner(const Request& request) {
  try {
    return route(request);
  } catch (const UsageError& error) {
    return refusal(400, error.what());
  } catch (const std::exception& error) {
    return refusal(500, error.what());
  }
}

Reply Routes::route(const Request& request) {
  const std::string call = request.method + ' ' + request.path;
  if (call == "GET /metrics") return for_anyone(request);
  if (call == "GET /status") return status();
  if (call == "GET /dump") return dump(request);
  if (call == "GET /samples") return samples(request);
  if (call == "GET /changes") return {.body = encode(Changes{runtime_.changes()})};
  if (call == "POST /trace") return trace(request);
  if (call == "POST /profile") return profile(request);
  if (call == "POST /set") return set(request);
  if (call == "POST /reload") return reload();
  return refusal(404,
                 "GET /metrics, /status, /dump, /samples or /changes, or POST /trace, /profile, "
                 "/set or /reload");
}

Reply Routes::status() const {
  Snapshot snapshot{.pid = getpid(),
                    .program = program_invocation_short_name,
                    .cpus = cpus_,
                    .throttling = throttling_now(),
                    .metrics = runtime_.metrics(),
                    .settings = {}};
  const auto add = [&](const auto& pools) {
    for (const auto& pool : pools) snapshot.settings.push_back({pool.name, settings_of(pool)});
  };
  const Config config = runtime_.config();
  add(config.cpu);
  add(config.io);
  add(config.blocking);
  return {.body = encode(snapshot)};
}

Reply Routes::dump(const Request& request) const {
  const std::size_t most = parameter(request, "jobs", SIZE_MAX, SIZE_MAX);
  Listing listing{runtime_.dump()};
  std::map<std::pair<std::string, JobStage>, std::size_t> seen;
  std::vector<JobInfo> kept;
  std::set<std::uint64_t> wanted;
  for (const auto& cycle : listing.dump.cycles) wanted.insert(cycle.begin(), cycle.end());
  for (const JobInfo& job : listing.dump.jobs) {
    // Threads refer to the running ones.
    if (job.stage != JobStage::running && seen[{job.pool, job.stage}]++ >= most) continue;
    wanted.insert(job.id);
    for (const AwaitInfo& await : job.awaits) wanted.insert(await.holder);
  }
  for (JobInfo& job : listing.dump.jobs) {
    if (wanted.contains(job.id)) kept.push_back(std::move(job));
  }
  listing.jobs_left_out = listing.dump.jobs.size() - kept.size();
  listing.dump.jobs = std::move(kept);
  return {.body = encode(listing)};
}

Reply Routes::samples(const Request& request) const {
  const std::chrono::milliseconds length(parameter(request, "ms", 100, longest_sampling_ms));
  return {.body = encode(sample_compute_pools(runtime_, length, request.pause))};
}

Reply Routes::trace(const Request& request) {
  const std::chrono::milliseconds length(parameter(request, "ms", 1000, longest_trace_ms));
  runtime_.start_trace(parameter(request, "events", 65536, most_trace_events));
  const bool wanted = request.pause(length);
  std::ostringstream out;
  out.imbue(std::locale::classic());
  if (!wanted) out.setstate(std::ios::failbit);  // Spares the memory.
  runtime_.stop_trace(out);
  if (!out) return refusal(503, "the trace was cut short");
  return {.body = std::move(out).str()};
}

Reply Routes::profile(const Request& request) {
  const std::chrono::milliseconds length(parameter(request, "ms", 1000, longest_trace_ms));
  runtime_.start_profile();
  const bool wanted = request.pause(length);
  const Profile profile = runtime_.stop_profile();
  return wanted ? Reply{.body = encode(profile)} : refusal(503, "the profile was cut short");
}

Reply Routes::set(const Request& request) {
  std::vector<Setting> settings;
  for (const auto& [key, value] : request.parameters) {
    if (key != "pool") settings.push_back({key, value});
  }
  if (request.parameters.count("pool") != 1 || settings.empty()) {
    throw UsageError("name one pool and some settings, as in /set?pool=db&max_threads=16");
  }
  const std::string& pool = request.parameters.find("pool")->second;
  const std::lock_guard locked(changing_);
  return {.body = encode(Changes{change_pool(runtime_, pool, settings)})};
}

Reply Routes::reload() {
  if (!file_) throw UsageError("there is no file to reload: AdminOptions::config_file is not set");
  const std::lock_guard locked(changing_);
  return {.body = encode(Changes{file_->reload(runtime_)})};
}

}  // namespace bulkhead::detail::admin
