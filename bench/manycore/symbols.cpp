#include "bench/manycore/symbols.hpp"

#include <unistd.h>

#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace manycore {
namespace {

/// The program is not position-independent, so a run's addresses are those in its file.
nlohmann::json frames_at(CodeAddress address) {
  const std::string command = "'" MANYCORE_SYMBOLIZER
                              "' --output-style=JSON --inlines --functions=none --obj=/proc/" +
                              std::to_string(getpid()) + "/exe " + std::to_string(address);
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "r"), pclose);
  const auto answer = output ? nlohmann::json::parse(output.get(), nullptr, false) : nullptr;
  if (!answer.is_array()) throw std::runtime_error(MANYCORE_SYMBOLIZER " gave no answer");
  return answer.at(0).at("Symbol");
}

}  // namespace

std::string source_of(CodeAddress address) {
  constexpr int most_frames = 4;
  std::string text;
  int shown = 0;
  for (const auto& frame : frames_at(address)) {
    const auto path = frame.at("FileName").get<std::string>();
    // A line of <atomic> would not say whose variable it is.
    if (path.empty() || path.find("/c++/") != std::string::npos) continue;
    if (shown != 0) text += " < ";
    text += path.substr(path.rfind('/') + 1) + ':' + std::to_string(frame.at("Line").get<int>());
    if (++shown == most_frames) break;
  }
  return shown != 0 ? text : "the standard library";
}

}  // namespace manycore
