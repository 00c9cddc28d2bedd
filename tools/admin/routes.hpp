#pragma once

#include <cstddef>
#include <mutex>
#include <optional>

#include "bulkhead/admin.hpp"
#include "tools/admin/http.hpp"

namespace bulkhead::detail::admin {

inline constexpr std::size_t longest_trace_ms = 60'000;
inline constexpr std::size_t most_trace_events = 262'144;  ///< For each thread.

/// What the endpoint answers. Any number of threads may ask at once.
class Routes {
 public:
  Routes(Runtime& runtime, std::optional<ConfigFile> file);

  /// On the Unix socket.
  Reply for_owner(const Request& request);
  /// On TCP.
  Reply for_anyone(const Request& request) const;

 private:
  Reply route(const Request& request);
  Reply status() const;
  Reply dump(const Request& request) const;
  Reply samples(const Request& request) const;
  Reply trace(const Request& request);
  Reply profile(const Request& request);
  Reply set(const Request& request);
  Reply reload();

  Runtime& runtime_;
  std::optional<ConfigFile> file_;
  std::size_t cpus_;
  std::mutex changing_;  ///< A change reads the settings, edits them and writes them back.
};

}  // namespace bulkhead::detail::admin
