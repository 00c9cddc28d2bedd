#include "routes.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

namespace backend {
namespace {

std::string to_json(User user, const Recommendation& outcome) {
  using Json = nlohmann::ordered_json;
  Json missing = Json::object();
  for (std::size_t lane = 0; lane < lane_names.size(); ++lane) {
    const bh::Status status = outcome.lanes[lane];
    if (status != bh::Status::ok) missing[lane_names[lane]] = bh::to_string(status);
  }
  const char* quality = missing.empty() ? "full" : "degraded";
  Json reply{{"user", user}, {"trace_id", *trace_id.get()}};
  reply["quality"] = outcome.is_default ? "default" : quality;
  reply["missing"] = std::move(missing);
  Json& items = reply["items"];
  for (const auto& [item, score] : outcome.items) {
    Json& entry = items.emplace_back();
    entry["id"] = item;
    entry["score"] = score;
  }
  return reply.dump() + '\n';
}

Response wrong_method(const std::string& allowed) {
  return {.status = 405, .body = "use " + allowed + '\n', .headers = "Allow: " + allowed + "\r\n"};
}

}  // namespace

bh::Task<Response> Routes::handle(const Request& request) {
  if (request.path == "/recommend") {
    if (request.method != "GET" && request.method != "HEAD") co_return wrong_method("GET, HEAD");
    co_return co_await recommend(request);
  }
  if (request.path == "/faults" && allows_faults_ && request.is_local) {
    co_return request.method == "POST" ? set_faults(request) : wrong_method("POST");
  }
  co_return Response{404, "try /recommend?user=1\n"};
}

bh::Task<Response> Routes::recommend(const Request& request) {
  const std::string_view id = request.parameter("user").value_or("");
  User user = 0;
  const auto [end, error] = std::from_chars(id.data(), id.data() + id.size(), user);
  if (error != std::errc() || end != id.data() + id.size()) {
    co_return Response{400, "user must be a whole number, as in /recommend?user=1\n"};
  }
  // Refusing now costs less than any of the work, and keeps the admitted requests in time.
  const bh::Semaphore::Permit place = places_.try_acquire();
  if (!place) {
    co_return Response{.status = 503, .body = "overloaded\n", .headers = "Retry-After: 1\r\n"};
  }
  const Recommendation outcome = co_await recommender_.recommend(user);
  co_return Response{200, to_json(user, outcome), "application/json"};
}

/// Applies all of the query, or none of it.
Response Routes::set_faults(const Request& request) {
  std::vector<std::pair<Lane, Faults::Mode>> changes;
  for (const Lane lane : {file_lane, downstream_lane, blocking_lane}) {
    const auto mode = Faults::modes.find(request.parameter(lane_names[lane]).value_or(""));
    if (mode != Faults::modes.end()) changes.emplace_back(lane, mode->second);
  }
  if (std::ssize(changes) != std::ranges::count(request.query, '&') + 1) {
    return {400, "set file, downstream or blocking to ok, slow, hang or fail\n"};
  }
  for (const auto& [lane, mode] : changes) faults_.set(lane, mode);
  return {200, "ok\n"};
}

}  // namespace backend
