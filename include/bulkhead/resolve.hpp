#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "bulkhead/address.hpp"
#include "bulkhead/pool.hpp"

namespace bulkhead {

/// A name has no address, or the resolver failed. The message has the resolver's reason.
class ResolveError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The TCP addresses of `host`, at least one, in the order to try them. It is an owning call, so a
/// resolver that hangs holds a thread of `pool` and not the caller. From any thread. The future
/// gives a `ResolveError`, or ends as any other job of `pool` may.
Future<std::vector<Address>> resolve(BlockingPool& pool, std::string host, std::uint16_t port,
                                     JobOptions options = {});

}  // namespace bulkhead
