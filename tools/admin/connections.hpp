#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/base/owned_fd.hpp"

namespace bulkhead::detail::admin {

inline constexpr std::size_t largest_request = 8192;
/// Their descriptors and replies count against the program's limits, so one more drops the oldest.
inline constexpr std::size_t most_waiting_clients = 64;

/// The clients of one listening socket, each with one request. No thread waits for any one of them,
/// so those that are silent, or slow to send or to read, delay nobody.
///
/// The serving threads take turns as *leader*. The leader polls all the clients until one has sent
/// a whole request, and leaves with that one.
class Connections {
 public:
  struct Client {
    OwnedFd socket;
    std::string bytes{};  ///< Its request, and later the reply.
    bool is_answered = false;
    std::size_t sent = 0;
    std::chrono::steady_clock::time_point deadline{};
  };

  /// Every wait ends once the descriptor `closing` is readable. A null `admits` admits all.
  Connections(int listener, int closing, bool (*admits)(const OwnedFd&));

  /// Waits for a request, or for `largest_request` bytes of one. Null when closing.
  std::optional<Client> next_request();
  /// Sends the client's `bytes`, now or as it reads them, and then closes its socket.
  void reply(Client client);
  /// Sleeps; false if the client left or the endpoint is closing.
  bool pause(const Client& client, std::chrono::milliseconds length) const;

 private:
  void accept_one();
  void adopt_slow_readers();

  int listener_;
  int closing_;
  bool (*admits_)(const OwnedFd&);

  std::mutex leader_;
  std::list<Client> waiting_;  // The oldest first. Under `leader_`.

  OwnedFd has_slow_readers_;  // An eventfd, which wakes the leader.
  std::mutex slow_readers_lock_;
  std::list<Client> slow_readers_;  // On their way back to `waiting_`.
};

}  // namespace bulkhead::detail::admin
