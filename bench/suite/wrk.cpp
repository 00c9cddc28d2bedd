#include "bench/suite/wrk.hpp"

#include <fstream>
#include <sstream>

#include "bench/suite/inputs.hpp"
#include "bench/suite/system.hpp"

namespace suite {
namespace {

constexpr std::string_view reporting_script = R"(
local only
function setup(thread) only = thread end
function done(summary, latency)
  local errors = summary.errors
  print("figures", summary.duration / 1e6, summary.requests,
        errors.connect + errors.read + errors.write + errors.timeout, errors.status,
        1e3 * latency:percentile(50), 1e3 * latency:percentile(99), 1e3 * latency.max,
        only:get("full"), only:get("degraded"), only:get("refused"), only:get("closing"))
end
full, degraded, refused, closing = 0, 0, 0, 0
)";

constexpr std::string_view sorting_script = R"(
function response(status, headers, body)
  if status == 503 then refused = refused + 1
  elseif body:find('"quality":"full"', 1, true) then full = full + 1
  elseif body:find('"quality":"degraded"', 1, true) then degraded = degraded + 1 end
  if headers["Connection"] == "close" then closing = closing + 1 end
end
)";

}  // namespace

Traffic apply(const Setup& setup, const Load& load) {
  std::string script(reporting_script);
  if (load.sorts_replies) script += sorting_script;
  const std::string name = "wrk-" + std::to_string(std::hash<std::string>()(script)) + ".lua";
  const auto path =
      generated(setup, name, [&](const auto& file) { std::ofstream(file) << script; });
  const std::string output =
      output_of({"wrk", "-t1", "-c" + std::to_string(load.connections),
                 "-d" + std::to_string(load.length.count()), "--timeout", "10", "-s", path,
                 (load.is_tls ? "https://127.0.0.1:" : "http://127.0.0.1:") +
                     std::to_string(load.port) + "/recommend?user=1"});

  std::istringstream figures(output.substr(std::min(output.find("figures"), output.size())));
  std::string label;
  Traffic seen;
  figures >> label >> seen.seconds >> seen.replies >> seen.errors >> seen.bad_statuses >>
      seen.median_ns >> seen.p99_ns >> seen.slowest_ns >> seen.full >> seen.degraded >>
      seen.refused >> seen.closing;
  require(!figures.fail(), "wrk printed no figures: " + output);
  return seen;
}

}  // namespace suite
