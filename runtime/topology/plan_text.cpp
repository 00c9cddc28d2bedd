#include "runtime/topology/plan_text.hpp"

#include <ostream>
#include <sstream>

#include "runtime/base/text.hpp"
#include "runtime/topology/layout.hpp"

namespace bulkhead {
namespace detail {

std::string counted(std::size_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

std::string listed(std::string_view noun, const std::vector<int>& ids) {
  std::string text = std::string(noun).append(ids.size() == 1 ? " " : "s ");
  for (std::size_t first = 0, last = 0; first < ids.size(); first = ++last) {
    while (last + 1 < ids.size() && ids[last + 1] == ids[last] + 1) ++last;
    text.append(first == 0 ? "" : ",").append(std::to_string(ids[first]));
    if (last > first) text.append("-").append(std::to_string(ids[last]));
  }
  return text;
}

std::string quota_text(double cpus) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << "a CPU quota of " << cpus;
  return text.str();
}

namespace {

void print_machine(std::ostream& out, const Machine& machine) {
  out << "machine: " << listed("CPU", distinct(machine.cpus, &Cpu::id)) << " ("
      << counted(by_core(machine.cpus).size(), "core") << ", "
      << counted(distinct(machine.cpus, &Cpu::cache_group).size(), "cache group") << ", "
      << counted(machine.nodes.size(), "node") << ')';
  const Cpus slow = those(machine.cpus, [](const Cpu& cpu) { return cpu.slowness != 0; });
  if (!slow.empty()) out << ", slower on " << listed("CPU", distinct(slow, &Cpu::id));
  if (machine.cpu_quota) out << " under " << quota_text(*machine.cpu_quota);
  out << '\n';
}

/// One line for each node.
void print_threads(std::ostream& out, const PoolPlan& pool, std::string_view noun) {
  std::map<int, std::vector<const ThreadPlan*>> by_node;
  for (const ThreadPlan& thread : pool.threads) by_node[thread.node].push_back(&thread);
  for (const auto& [node, threads] : by_node) {
    std::set<int> cpus;
    for (const ThreadPlan* thread : threads) cpus.insert(thread->cpus.begin(), thread->cpus.end());
    out << "  " << (node < 0 ? "across nodes" : listed("node", {node})) << ": ";
    if (pool.kind != PoolKind::blocking) {
      const bool one_each = cpus.size() > 1 && threads.front()->cpus.size() == 1;
      out << counted(threads.size(), noun) << (one_each ? ", one on each of " : " on ");
    }
    out << listed("CPU", {cpus.begin(), cpus.end()}) << '\n';
  }
}

void print_reasons(std::ostream& out, const std::vector<std::string>& reasons) {
  for (const std::string& reason : reasons) out << "  - " << reason << '\n';
}

void print_pool(std::ostream& out, const PoolPlan& pool) {
  const bool computes = pool.kind == PoolKind::cpu;
  const bool blocks = pool.kind == PoolKind::blocking;
  const std::string_view noun = computes ? "worker" : "thread";
  out << (computes ? "compute" : (blocks ? "blocking" : "IO")) << " pool " << in_quotes(pool.name)
      << (blocks ? ": up to " : ": ") << counted(pool.max_threads, noun);
  if (pool.nice) out << " at nice " << std::to_string(*pool.nice);
  out << '\n';
  print_threads(out, pool, noun);
  print_reasons(out, pool.reasons);
}

}  // namespace
}  // namespace detail

std::ostream& operator<<(std::ostream& out, const Plan& plan) {
  detail::print_machine(out, plan.machine);
  detail::print_reasons(out, plan.reasons);
  for (const PoolPlan& pool : plan.pools) detail::print_pool(out, pool);
  for (const std::string& refusal : plan.refusals) {
    out << "note: " << detail::printable(refusal) << '\n';
  }
  return out;
}

}  // namespace bulkhead
