#include "tools/command/json_output.hpp"

#include <nlohmann/json.hpp>
#include <sstream>

#include "tools/admin/names.hpp"

namespace bulkhead::detail::command {
namespace {

using nlohmann::json;

json list_of(const auto& items, auto convert) {
  json list = json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

json object_of(const std::vector<Setting>& settings) {
  json object = json::object();
  for (const Setting& setting : settings) object[setting.key] = setting.value;
  return object;
}

std::string as_line(const json& value) { return value.dump() + '\n'; }

}  // namespace

std::string json_of(const Survey& survey) {
  const Plan& plan = survey.plan;
  const auto cpu = [](const Machine::Cpu& it) -> json {
    return {{"id", it.id}, {"core", it.core}, {"cache_group", it.cache_group}, {"node", it.node}};
  };
  const auto node = [](const Machine::Node& it) -> json {
    return {{"id", it.id}, {"has_memory", it.has_memory}, {"distances", it.distances}};
  };
  const auto thread = [](const ThreadPlan& it) -> json {
    return {{"cpus", it.cpus}, {"node", it.node}};
  };
  const auto pool = [&](const PoolPlan& it) -> json {
    return {{"name", admin::escaped(it.name)},        {"kind", admin::name_of(it.kind)},
            {"max_threads", it.max_threads},          {"nice", it.nice ? json(*it.nice) : json()},
            {"threads", list_of(it.threads, thread)}, {"reasons", list_of(it.reasons, printable)}};
  };
  const auto hazard = [](const Hazard& it) -> json {
    return {{"kind", it.kind}, {"text", it.text}};
  };
  return as_line({{"is_this_host", plan.machine.is_this_host},
                  {"cpu_quota", plan.machine.cpu_quota ? json(*plan.machine.cpu_quota) : json()},
                  {"cpus", list_of(plan.machine.cpus, cpu)},
                  {"nodes", list_of(plan.machine.nodes, node)},
                  {"io_cpus", plan.io_cpus},
                  {"reasons", list_of(plan.reasons, printable)},
                  {"pools", list_of(plan.pools, pool)},
                  {"hazards", list_of(survey.hazards, hazard)}});
}

std::string json_of(const Advice& advice, const Observation& observation) {
  const auto finding = [](const Finding& it) -> json {
    return {{"kind", it.kind},
            {"pool", it.pool},
            {"job", it.job},
            {"summary", it.summary},
            {"arithmetic", it.arithmetic},
            {"remedy", it.remedy},
            {"settings", object_of(it.settings)}};
  };
  const auto sizing = [](const Sizing& it) -> json {
    return {{"pool", it.pool}, {"arithmetic", it.arithmetic}};
  };
  const auto doubt = [](const Doubt& it) -> json { return {{"pool", it.pool}, {"text", it.text}}; };
  const Seconds length = observation.after.metrics.uptime - observation.before.metrics.uptime;
  return as_line({{"pid", observation.after.pid},
                  {"seconds", length.count()},
                  {"samples", observation.dumps.size()},
                  {"saw_work", advice.saw_work},
                  {"findings", list_of(advice.findings, finding)},
                  {"doubts", list_of(advice.doubts, doubt)},
                  {"sizing", list_of(advice.sizing, sizing)}});
}

std::string json_of(const Failure& failure) {
  return as_line({{"error", printable(failure.what())}, {"exit", static_cast<int>(failure.code)}});
}

std::string json_of(const admin::Snapshot& earlier, const std::string& later) {
  admin::Snapshot now;
  admin::decode(later, now);
  json frame = json::parse(later);
  for (std::size_t i = 0; i < now.metrics.pools.size(); ++i) {
    const Interval pool(earlier.metrics, now.metrics, i);
    frame["pools"][i]["interval"] = {{"seconds", pool.length.count()},
                                     {"submitted_per_second", pool.rate(&Stats::submitted)},
                                     {"ok_per_second", pool.rate(&Stats::ok)},
                                     {"failed_per_second", pool.rate(&Stats::failed)},
                                     {"rejected_per_second", pool.rate(&Stats::rejected)},
                                     {"timed_out_per_second", pool.rate(&Stats::timed_out)},
                                     {"cancelled_per_second", pool.rate(&Stats::cancelled)},
                                     {"busy_threads", pool.per_second(pool.busy.count())},
                                     {"wait_p99_ns", pool.timing.wait.quantile(0.99).count()},
                                     {"run_p99_ns", pool.timing.run.quantile(0.99).count()}};
  }
  return as_line(frame);
}

std::string json_with_stacks(const std::string& listing, const std::vector<Stack>& stacks) {
  const auto frame = [](const Frame& it) -> json {
    std::ostringstream address;  // As text, since many readers keep only 53 bits of a number.
    address << "0x" << std::hex << it.address;
    return {{"address", address.str()},
            {"function", it.function},
            {"module", it.module},
            {"source", it.source}};
  };
  json dump = json::parse(listing);
  dump["stacks"] = list_of(stacks, [&](const Stack& it) -> json {
    return {{"thread", it.thread},
            {"name", it.name},
            {"frames", list_of(it.frames, frame)},
            {"problem", it.problem}};
  });
  return as_line(dump);
}

std::string json_of_settings(const admin::Snapshot& snapshot, const std::string& changes) {
  json all = json::parse(changes);
  all["pools"] = json::object();
  for (const admin::PoolSettings& pool : snapshot.settings) {
    all["pools"][pool.pool] = object_of(pool.settings);
  }
  return as_line(all);
}

std::string json_of_trace(const std::string& file, std::size_t bytes) {
  return as_line({{"file", printable(file)}, {"bytes", bytes}});
}

}  // namespace bulkhead::detail::command
