#include "tools/command/client.hpp"

#include <httplib.h>

#include <algorithm>

#include "runtime/base/small_file.hpp"
#include "runtime/base/text.hpp"
#include "tools/command/failure.hpp"

namespace bulkhead::detail::command {
namespace {

constexpr std::chrono::seconds time_to_answer{30};

std::string pid_in(const std::string& id) { return id.substr(0, id.find('.')); }

/// Root may look at any user's process, and the others only at their own.
uid_t user_to_look_at(const std::string& target) {
  if (geteuid() != 0 || target.empty()) return geteuid();
  std::istringstream status(read_small_file("/proc/" + pid_in(target) + "/status"));
  for (std::string line; std::getline(status, line);) {
    uid_t real = 0, effective = 0;
    if (line.starts_with("Uid:") && std::istringstream(line.substr(4)) >> real >> effective) {
      return effective;
    }
  }
  return 0;
}

std::string described(const std::vector<admin::Endpoint>& endpoints) {
  std::string text;
  for (const admin::Endpoint& endpoint : endpoints) {
    std::string program = read_small_file("/proc/" + std::to_string(endpoint.pid) + "/comm");
    if (!program.empty()) program = " (" + printable(program.substr(0, program.size() - 1)) + ')';
    text += (text.empty() ? "" : ", ") + endpoint.id + program;
  }
  return text;
}

}  // namespace

Client::Client(const std::string& target) {
  if (target.find_first_not_of("0123456789.") != std::string::npos) {
    throw Failure(Exit::usage, in_quotes(target) + " is not a pid");
  }
  const uid_t user = user_to_look_at(target);
  const std::string directory = admin::socket_directory(user);
  std::vector<admin::Endpoint> all;
  try {
    all = admin::find_endpoints(directory, user);
  } catch (const std::system_error& error) {
    throw Failure(Exit::no_process, error.what());
  }
  std::vector<admin::Endpoint> matching = all;
  std::erase_if(matching, [&](const admin::Endpoint& endpoint) {
    return !target.empty() && target != endpoint.id && target != pid_in(endpoint.id) &&
           target != std::to_string(endpoint.pid);
  });
  if (matching.empty()) {
    throw Failure(Exit::no_process,
                  (target.empty() ? "no process has an" : "process " + target + " has no") +
                      " endpoint in " + in_quotes(directory) +
                      (all.empty() ? "; a program starts one with bulkhead::Admin"
                                   : "; these have: " + described(all)));
  }
  if (matching.size() > 1) {
    throw Failure(Exit::no_process, "choose an endpoint with --pid: " + described(matching));
  }
  endpoint_ = matching.front();
  if (endpoint_.user != user) {
    throw Failure(Exit::no_process, in_quotes(endpoint_.path) +
                                        (endpoint_.user == admin::Endpoint().user
                                             ? " takes no connections; is the process stopped?"
                                             : " is served by another user"));
  }
  const auto siblings = std::ranges::count(all, pid_in(endpoint_.id),
                                           [](const auto& other) { return pid_in(other.id); });
  name_ = siblings == 1 ? pid_in(endpoint_.id) : endpoint_.id;
}

std::string Client::ask(bool posts, const std::string& path, const Parameters& parameters,
                        std::chrono::seconds takes) const {
  httplib::Client http(endpoint_.path, 80);
  http.set_address_family(AF_UNIX);
  http.set_connection_timeout(time_to_answer);
  http.set_read_timeout(time_to_answer + takes);
  [](auto& client) {  // Versions that have this limit set it below the size of a long trace.
    if constexpr (requires { client.set_payload_max_length(0); }) {
      client.set_payload_max_length(SIZE_MAX);
    }
  }(http);
  const httplib::Headers headers{{"Host", "localhost"}};
  const std::string url = parameters.empty()
                              ? path
                              : httplib::append_query_params(
                                    path, httplib::Params(parameters.begin(), parameters.end()));
  httplib::Result reply =
      posts ? http.Post(url, headers, std::string(), "text/plain") : http.Get(url, headers);
  if (!reply) {
    const bool gone = ::access(endpoint_.path.c_str(), F_OK) != 0 ||
                      (endpoint_.pid != 0 && kill(endpoint_.pid, 0) != 0 && errno == ESRCH);
    throw Failure(Exit::no_process, "process " + name_ +
                                        (gone ? " has ended"
                                              : " gave no answer: it is stuck or ending (" +
                                                    httplib::to_string(reply.error()) + " error)"));
  }
  if (reply->status != 200) {
    const std::string why = reply->body.substr(0, reply->body.find('\n'));
    throw Failure(Exit::refused, why.empty() ? "the request is too long, or malformed" : why);
  }
  return std::move(reply->body);
}

std::string Client::get(const std::string& path, const Parameters& parameters) const {
  return ask(false, path, parameters, {});
}

std::string Client::post(const std::string& path, const Parameters& parameters,
                         std::chrono::seconds takes) const {
  return ask(true, path, parameters, takes);
}

admin::Snapshot Client::snapshot() const {
  admin::Snapshot snapshot;
  admin::decode(get("/status"), snapshot);
  return snapshot;
}

}  // namespace bulkhead::detail::command
