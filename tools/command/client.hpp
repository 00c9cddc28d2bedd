#pragma once

#include <chrono>
#include <map>
#include <string>

#include "tools/admin/sockets.hpp"
#include "tools/admin/wire.hpp"

namespace bulkhead::detail::command {

/// Talks to one endpoint. Every failure is a `Failure`.
class Client {
 public:
  using Parameters = std::multimap<std::string, std::string>;

  /// `target` is "PID", "PID.N", or empty for the only one.
  explicit Client(const std::string& target);

  const admin::Endpoint& endpoint() const { return endpoint_; }
  /// The shortest `target` that names it.
  const std::string& name() const { return name_; }

  std::string get(const std::string& path, const Parameters& parameters = {}) const;
  /// `takes` is added to the time that it waits for the answer.
  std::string post(const std::string& path, const Parameters& parameters = {},
                   std::chrono::seconds takes = {}) const;

  admin::Snapshot snapshot() const;

 private:
  std::string ask(bool posts, const std::string& path, const Parameters& parameters,
                  std::chrono::seconds takes) const;

  admin::Endpoint endpoint_;
  std::string name_;
};

}  // namespace bulkhead::detail::command
