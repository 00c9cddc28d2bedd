#pragma once

// The library bulkhead-admin: settings from a file, metrics for Prometheus, and the endpoint that
// the `bulkhead` command talks to.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/config.hpp"
#include "bulkhead/errors.hpp"
#include "bulkhead/settings.hpp"

namespace prometheus {
class Collectable;
}

namespace bulkhead {

class Runtime;

/// Settings that cannot be read or used. The message starts with the file and the line.
class ConfigError : public UsageError {
 public:
  using UsageError::UsageError;
};

/// A longer text is refused.
inline constexpr std::size_t max_config_bytes = std::size_t{64} << 10;

/// `base` with the settings of a TOML text. A list of pools in the text replaces that of `base`,
/// and each pool starts from its namesake there, hooks and handler included. `source` stands for
/// the file in messages. For any thread. Throws `ConfigError`.
Config parse_config(std::string_view toml, Config base = {}, std::string_view source = "config");

/// A TOML file, and what it is read over each time: see `parse_config`. Any thread that may block
/// may call its members.
class ConfigFile {
 public:
  /// Reads nothing yet. Throws `ConfigError` if `path` is empty.
  explicit ConfigFile(const std::string& path, Config base = {});

  /// Absolute, so that a later `chdir` does no harm.
  const std::string& path() const noexcept { return path_; }

  /// Reads the file. Throws `ConfigError` if it cannot be read or used.
  Config load() const;

  /// Gives the pools the settings that `load` gives now, or throws and changes nothing. The pools
  /// keep their hooks. A change that needs a restart is refused by name. Gives what changed. Throws
  /// `ConfigError`, or `std::system_error` if a thread cannot start.
  std::vector<Change> reload(Runtime& runtime) const;

 private:
  std::string path_;
  Config base_;
};

/// For `prometheus::Exposer::RegisterCollectable`. It must not be collected after `runtime` ends.
/// Any thread may collect it.
std::shared_ptr<prometheus::Collectable> prometheus_collectable(const Runtime& runtime);

/// What an `Admin` serves, and where.
struct AdminOptions {
  std::optional<ConfigFile> config_file{};  ///< What `bulkhead reload` reads.
  /// Also serve /metrics, and nothing else, on this TCP port. 0: any that is free.
  std::optional<std::uint16_t> metrics_port{};
  std::string metrics_address = "127.0.0.1";  ///< Numeric, IPv4 or IPv6.
  /// For the socket. Left out: $BULKHEAD_ADMIN_DIR, or else /tmp/bulkhead-UID.
  std::string directory{};
};

/// Answers the `bulkhead` command on a Unix socket that only this user can open. It has threads of
/// its own, so it answers when every pool is stuck. Declare it after the runtime. Any thread may
/// call its const members.
class Admin {
 public:
  /// Throws `std::system_error` if it cannot listen, or if others could enter the directory.
  explicit Admin(Runtime& runtime, AdminOptions options = {});
  Admin(const Admin&) = delete;
  Admin& operator=(const Admin&) = delete;
  /// Cuts off the requests under way, and removes the socket.
  ~Admin();

  /// Where the command reaches it.
  const std::string& socket_path() const noexcept;
  /// 0 if it does not listen on TCP.
  std::uint16_t metrics_port() const noexcept;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace bulkhead
