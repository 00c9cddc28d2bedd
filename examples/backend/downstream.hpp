#pragma once

#include <mutex>
#include <vector>

#include "faults.hpp"
#include "log.hpp"
#include "model.hpp"

namespace backend {

/// Stands in for another team's service, over TCP. It runs until it is cancelled.
bh::Task<> serve_downstream(bh::Listener listener, bh::CpuPool& cpu, const Faults& faults,
                            Log& log);

/// Calls it, and keeps connections for the next calls: at most one for each request in flight.
class DownstreamClient {
 public:
  DownstreamClient(bh::IoPool& io, const bh::Address& address) : io_(io), address_(address) {}

  bh::Task<Candidates> fetch(User user);

 private:
  bh::Task<Candidates> ask(User user, bool may_reuse);
  bh::Socket take_spare();

  bh::IoPool& io_;
  const bh::Address address_;
  std::mutex lock_;
  std::vector<bh::Socket> spare_;
};

}  // namespace backend
