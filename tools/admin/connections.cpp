#include "tools/admin/connections.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "tools/admin/system.hpp"

namespace bulkhead::detail::admin {
namespace {

using SteadyClock = std::chrono::steady_clock;
constexpr std::chrono::seconds time_to_ask{10};
constexpr std::chrono::seconds time_to_take_reply{60};

/// False if `deadline` came first.
bool poll_until(std::span<pollfd> watched, SteadyClock::time_point deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - SteadyClock::now());
    const int timeout = deadline == SteadyClock::time_point::max()
                            ? -1
                            : static_cast<int>(std::max<std::int64_t>(left.count(), 0));
    const int ready = ::poll(watched.data(), watched.size(), timeout);
    if (ready >= 0 || timeout == 0) return ready > 0;
  }
}

bool has_asked(const Connections::Client& client) {
  const auto has = [&](const char* text) { return client.bytes.find(text) != std::string::npos; };
  return !client.is_answered &&
         (has("\n\r\n") || has("\n\n") || client.bytes.size() == largest_request);
}

// These two do what can be done without a wait. False means that the connection is over.

bool receive_some(Connections::Client& client) {
  std::array<char, largest_request> block;
  const ssize_t got =
      ::recv(client.socket.get(), block.data(), largest_request - client.bytes.size(), 0);
  if (got <= 0) return got < 0 && (errno == EAGAIN || errno == EINTR);
  client.bytes.append(block.data(), static_cast<std::size_t>(got));
  return true;
}

bool send_some(Connections::Client& client) {
  const ssize_t sent = ::send(client.socket.get(), client.bytes.data() + client.sent,
                              client.bytes.size() - client.sent, MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN || errno == EINTR;
  client.sent += static_cast<std::size_t>(sent);
  return client.sent < client.bytes.size();
}

}  // namespace

Connections::Connections(int listener, int closing, bool (*admits)(const OwnedFd&))
    : listener_(listener),
      closing_(closing),
      admits_(admits),
      has_slow_readers_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!has_slow_readers_) fail("cannot make an eventfd");
}

std::optional<Connections::Client> Connections::next_request() {
  const std::lock_guard leading(leader_);
  while (true) {
    if (const auto asker = std::ranges::find_if(waiting_, has_asked); asker != waiting_.end()) {
      Client client = std::move(*asker);
      waiting_.erase(asker);
      return client;
    }
    while (waiting_.size() > most_waiting_clients) waiting_.pop_front();

    std::vector<pollfd> watched{
        {closing_, POLLIN, 0}, {listener_, POLLIN, 0}, {has_slow_readers_.get(), POLLIN, 0}};
    auto deadline = SteadyClock::time_point::max();
    for (const Client& client : waiting_) {
      const short events = client.is_answered ? POLLOUT : POLLIN;
      watched.push_back({client.socket.get(), events, 0});
      deadline = std::min(deadline, client.deadline);
    }
    poll_until(watched, deadline);
    if (watched[0].revents != 0) return std::nullopt;

    const auto now = SteadyClock::now();
    auto polled = watched.begin() + 3;
    for (auto client = waiting_.begin(); client != waiting_.end(); ++polled) {
      const bool is_open =
          polled->revents == 0 || (client->is_answered ? send_some : receive_some)(*client);
      const bool stays = is_open && (now < client->deadline || has_asked(*client));
      client = stays ? std::next(client) : waiting_.erase(client);
    }
    if (watched[1].revents != 0) accept_one();
    if (watched[2].revents != 0) adopt_slow_readers();
  }
}

/// One in each round, so that a crowd cannot push out a client whose request has not been read.
void Connections::accept_one() {
  OwnedFd socket(::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (socket) {
    if (admits_ != nullptr && !admits_(socket)) return;
    waiting_.push_back({.socket = std::move(socket), .deadline = SteadyClock::now() + time_to_ask});
  } else if (errno != EAGAIN) {
    // With no descriptor to spare, the listener stays readable.
    pollfd closing{closing_, POLLIN, 0};
    ::poll(&closing, 1, 100);
  }
}

void Connections::adopt_slow_readers() {
  eventfd_t count = 0;
  eventfd_read(has_slow_readers_.get(), &count);
  const std::lock_guard locked(slow_readers_lock_);
  waiting_.splice(waiting_.end(), slow_readers_);
}

void Connections::reply(Client client) {
  client.is_answered = true;
  if (!send_some(client)) return;
  client.deadline = SteadyClock::now() + time_to_take_reply;
  const std::lock_guard locked(slow_readers_lock_);
  slow_readers_.push_back(std::move(client));
  eventfd_write(has_slow_readers_.get(), 1);
}

bool Connections::pause(const Client& client, std::chrono::milliseconds length) const {
  // A hang-up is always reported.
  std::array<pollfd, 2> watched{{{client.socket.get(), 0, 0}, {closing_, POLLIN, 0}}};
  return !poll_until(watched, SteadyClock::now() + length);
}

}  // namespace bulkhead::detail::admin
