#include "tools/command/topo.hpp"

#include <linux/perf_event.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <sstream>

#include "bulkhead/admin.hpp"
#include "bulkhead/runtime.hpp"
#include "runtime/base/owned_fd.hpp"
#include "runtime/base/text.hpp"
#include "tools/command/format.hpp"

namespace bulkhead::detail::command {
namespace {

constexpr std::size_t box_width = 76;  // Inside its sides.

/// 0 if this process may count its own cycles.
int cycle_counter_error() {
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = PERF_TYPE_HARDWARE;
  event.config = PERF_COUNT_HW_CPU_CYCLES;
  event.exclude_kernel = 1;
  event.exclude_hv = 1;
  const OwnedFd counter(
      static_cast<int>(syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  return counter ? 0 : errno;
}

std::vector<Hazard> hazards_of_host(const Plan& plan) {
  std::vector<Hazard> hazards;
  const Machine& machine = plan.machine;
  if (machine.cpu_quota && *machine.cpu_quota < static_cast<double>(machine.cpus.size())) {
    hazards.push_back({"quota", "A quota of " + figure(*machine.cpu_quota) + " CPUs covers " +
                                    std::to_string(machine.cpus.size()) +
                                    ". Once it is used up, every thread stops for the period."});
  }
  for (const std::string& refusal : plan.refusals) {
    hazards.push_back({refusal.find("io_uring") != std::string::npos ? "io_uring" : "denied",
                       printable(refusal)});
  }
  if (const int error = cycle_counter_error()) {
    const bool denied = error == EACCES || error == EPERM;
    hazards.push_back({"counters", std::string(denied ? "Hardware counters are denied (see sysctl "
                                                        "kernel.perf_event_paranoid)"
                                                      : "There are no hardware counters") +
                                       ", so benchmarks cannot count cycles directly."});
  }
  rlimit locked{};
  if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur < rlim_t{64} << 20) {
    hazards.push_back({"locked_memory", "Locked memory is limited to " +
                                            std::to_string(locked.rlim_cur >> 10) +
                                            " KiB (ulimit -l). Rings and registered buffers count "
                                            "against that, unless the process has CAP_IPC_LOCK."});
  }
  return hazards;
}

char letter_of(std::size_t pool) { return pool < 26 ? static_cast<char>('A' + pool) : '?'; }

/// The letter of the compute pool on each CPU, '*' for several, and 'i' where it is kept for IO.
std::map<int, char> roles_of(const Plan& plan) {
  std::map<int, char> roles;
  for (const int cpu : plan.io_cpus) roles[cpu] = 'i';
  for (std::size_t i = 0; i < plan.pools.size() && plan.pools[i].kind == PoolKind::cpu; ++i) {
    for (const ThreadPlan& thread : plan.pools[i].threads) {
      for (const int cpu : thread.cpus) {
        char& role = roles.try_emplace(cpu, letter_of(i)).first->second;
        if (role != letter_of(i)) role = '*';
      }
    }
  }
  return roles;
}

std::string box_line(const std::string& text) {
  return "| " + text + std::string(box_width - std::min(box_width, text.size()), ' ') + " |\n";
}

std::string box_edge(const std::string& title) {
  return "+-" + title + std::string(box_width - std::min(box_width, title.size()), '-') + "-+\n";
}

std::string node_box(const Machine& machine, const Machine::Node& node,
                     const std::map<int, char>& roles) {
  std::size_t digits = 1;
  for (const Machine::Cpu& cpu : machine.cpus)
    digits = std::max(digits, std::to_string(cpu.id).size());
  std::map<int, std::map<int, std::string>> cores_by_cache;
  for (const Machine::Cpu& cpu : machine.cpus) {
    if (cpu.node != node.id) continue;
    std::string& core = cores_by_cache[cpu.cache_group][cpu.core];
    const std::string id = std::to_string(cpu.id);
    core.append(digits - id.size() + (core.empty() ? 0 : 1), ' ').append(id);
    core += roles.contains(cpu.id) ? roles.at(cpu.id) : '.';
  }

  std::string title = " node " + std::to_string(node.id) + (node.has_memory ? "" : ", no memory");
  if (machine.nodes.size() > 1) {
    title += ", distances";
    for (const int distance : node.distances) title += ' ' + std::to_string(distance);
  }
  std::string box = box_edge(clipped(title, box_width - 1) + ' ');
  if (cores_by_cache.empty()) box += box_line("no usable CPU");
  for (const auto& [cache, cores] : cores_by_cache) {
    std::string line = "cache " + std::to_string(cache);
    line.resize(9, ' ');
    for (const auto& [id, cpus] : cores) {
      if (line.size() + cpus.size() + 3 > box_width) {
        box += box_line(std::exchange(line, std::string(9, ' ')));
      }
      line.append(" [").append(cpus).append("]");
    }
    box += box_line(line);
  }
  return box + box_edge("");
}

}  // namespace

Survey survey(const std::string& input, const std::string& config_file) {
  Config config;
  if (!input.empty()) config.machine = std::make_shared<Machine>(Machine::from_description(input));
  if (!config_file.empty()) config = ConfigFile(config_file, config).load();
  if (config.machine) return {make_plan(*config.machine, config), {}};

  // Only by starting the threads and the rings does one learn what the system refuses.
  config.strict = false;
  config.log = [](std::string_view) {};
  Survey result{Runtime(config).plan(), {}};
  result.hazards = hazards_of_host(result.plan);
  result.plan.refusals.clear();
  return result;
}

std::string survey_text(const Survey& survey) {
  const Plan& plan = survey.plan;
  const std::map<int, char> roles = roles_of(plan);
  std::ostringstream out;
  for (const Machine::Node& node : plan.machine.nodes) out << node_box(plan.machine, node, roles);
  std::string key = "[ ] a core and its CPUs";
  for (std::size_t i = 0; i < plan.pools.size() && plan.pools[i].kind == PoolKind::cpu; ++i) {
    key += std::string("; ") + letter_of(i) + " workers of " + in_quotes(plan.pools[i].name);
  }
  out << wrapped(key + "; * shared by pools; i kept for IO; . no worker", 0) << '\n' << plan;
  if (!plan.machine.is_this_host) return std::move(out).str();
  out << (survey.hazards.empty() ? "\nNothing here would hurt.\n" : "\nWhat would hurt here:\n");
  for (const Hazard& hazard : survey.hazards) out << wrapped("- " + hazard.text, 2, 2);
  return std::move(out).str();
}

}  // namespace bulkhead::detail::command
