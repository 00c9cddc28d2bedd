#include "bench/harness/gate.hpp"

#include <sstream>

#include "bench/harness/changes.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

/// Such as `; 2 missing ("a", "b")`, or nothing if there are none.
std::string gate_clause(const std::vector<std::string>& names, const std::string& what) {
  if (names.empty()) return {};
  constexpr std::size_t most_named = 5;
  std::string clause = "; " + std::to_string(names.size()) + ' ' + what + " (";
  for (std::size_t i = 0; i < names.size() && i < most_named; ++i) {
    clause += (i == 0 ? "" : ", ") + in_quotes(names[i]);
  }
  return clause + (names.size() > most_named ? ", ...)" : ")");
}

}  // namespace

GateDecision decide_gate(const bench::Report& report, double limit, bool allow_missing) {
  std::vector<std::string> failed, slower, unclear, missing, added;
  std::size_t compared = 0;
  for (const bench::Failure& failure : report.failures) failed.push_back(failure.name);
  for (const bench::TimeChange& change : report.changes) {
    if (!was_compared(change)) {
      (change.wall_ns ? added : missing).push_back(change.name);
      continue;
    }
    ++compared;
    if (change.verdict == bench::Verdict::slower) slower.push_back(change.name);
    if (change.verdict == bench::Verdict::unclear) unclear.push_back(change.name);
  }

  const bool misses = !missing.empty() && !allow_missing;
  const bool passed = compared != 0 && failed.empty() && slower.empty() && !misses;
  std::ostringstream line;
  line << "gate " << (passed ? "passed" : "FAILED") << " at " << 100 * limit << "%: " << compared
       << " compared" << gate_clause(slower, "slower") << gate_clause(failed, "failed")
       << gate_clause(unclear, "too noisy to judge") << gate_clause(added, "new")
       << gate_clause(missing, "missing") << (misses ? ", which --allow-missing would accept" : "");
  return {passed, line.str()};
}

}  // namespace bulkhead::detail
