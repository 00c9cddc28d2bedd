#pragma once

#include <bulkhead/bulkhead.hpp>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace backend {

namespace bh = bulkhead;
using namespace std::chrono_literals;
using std::chrono::milliseconds;

/// What the flags in main.cpp set. They also say what each is for.
struct Settings {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8080;
  std::size_t workers = 0;
  bool verbose = false;
  bool allow_faults = false;
  std::string config_file;
  std::optional<std::uint16_t> metrics_port;

  milliseconds deadline = 250ms;
  milliseconds file_timeout = 100ms;
  milliseconds downstream_timeout = 100ms;
  milliseconds blocking_timeout = 100ms;
  milliseconds cool_down = 500ms;

  std::size_t max_requests = 0;
  std::size_t max_connections = 10'000;
  std::uint32_t max_header = 8 << 10;
  std::uint32_t max_body = 64 << 10;
  milliseconds client_timeout = 10s;
  milliseconds idle_timeout = 60s;
  milliseconds drain_linger = 1s;
};

}  // namespace backend
