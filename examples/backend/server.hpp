#pragma once

#include <atomic>
#include <functional>

#include "http.hpp"
#include "log.hpp"

namespace backend {

/// HTTP/1.1 with keep-alive. Each connection is a job.
class Server {
 public:
  using Handler = std::function<bh::Task<Response>(const Request&)>;

  Server(const Settings& settings, bh::CpuPool& cpu, Log& log, Handler handler);

  /// Serves until `stop`, and ends when the last connection has.
  bh::Task<> run(bh::Listener listener);
  /// From any thread.
  void stop() noexcept { stopping_.set(); }

 private:
  class Connection;

  bh::Task<> accept_one(const bh::Listener& listener);
  bh::Task<> converse(bh::Socket socket, bh::Semaphore::Permit place);
  std::string trace_id_for(const Request& request);

  const Settings& settings_;
  bh::CpuPool& cpu_;
  Log& log_;
  const Handler handler_;
  bh::Semaphore places_;
  bh::RateLimiter refusals_;
  bh::Event stopping_;
  bh::Event draining_;
  std::atomic<std::uint64_t> next_trace_;
};

}  // namespace backend
