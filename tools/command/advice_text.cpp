#include <algorithm>
#include <cctype>

#include "tools/command/advice.hpp"

namespace bulkhead::detail::command {
namespace {

/// A pool's name as one word of a shell.
std::string shell_word(const std::string& name) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
  };
  const std::string end_of_options = name.starts_with('-') ? "-- " : "";
  if (std::ranges::all_of(name, plain)) return end_of_options + name;
  std::string word = end_of_options + '\'';
  for (const char c : name) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + '\'';
}

}  // namespace

std::string advice_text(const Advice& advice, const std::string& target) {
  std::string text;
  if (advice.findings.empty() && advice.doubts.empty()) {
    text = '\n' + wrapped(
                      "No fault found. Workers that spin on a lock or wait for memory look "
                      "busy from here, and only a profiler shows those.",
                      0);
  }
  for (const Finding& finding : advice.findings) {
    text += '\n' + wrapped('[' + finding.kind + "] " + finding.summary, 0, 2);
    for (const std::string& line : finding.arithmetic) text += wrapped(line, 4, 2);
    text += wrapped(finding.remedy, 2);
    if (finding.settings.empty()) continue;
    text += "    bulkhead set -p " + target + ' ' + shell_word(finding.pool);
    for (const Setting& setting : finding.settings) text += ' ' + setting.key + '=' + setting.value;
    text += '\n';
  }
  for (const Doubt& doubt : advice.doubts)
    text += '\n' + wrapped("Cannot tell. " + doubt.text, 0, 2);
  for (const Sizing& sizing : advice.sizing) {
    text += "\nPool " + quoted_name(sizing.pool) + " is not held up.\n";
    for (const std::string& line : sizing.arithmetic) text += wrapped(line, 4, 2);
  }
  return text;
}

}  // namespace bulkhead::detail::command
