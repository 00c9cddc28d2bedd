#include "bench/harness/turns.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace bulkhead::detail {

std::optional<TurnTaker> TurnTaker::from_environment() {
  const char* const number = std::getenv(turns_variable);
  if (number == nullptr) return std::nullopt;
  // A program that a benchmark starts inherits the variable, but not the socket.
  const auto socket = static_cast<int>(std::strtol(number, nullptr, 10));
  int type = 0;
  socklen_t size = sizeof type;
  if (getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type != SOCK_SEQPACKET) {
    return std::nullopt;
  }
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  return TurnTaker(socket);
}

int TurnTaker::meet(int cpu) { return ask({TurnRequest::meet, cpu}).cpu; }

bool TurnTaker::offer() {
  // Several short batches, because the first finds the caches and predictors cold.
  constexpr std::chrono::milliseconds turn_length(1);
  if (std::chrono::steady_clock::now() - turn_began_ < turn_length) return false;
  ask({TurnRequest::go_on, 0});
  return true;
}

TurnGrant TurnTaker::ask(TurnRequest request) {
  TurnGrant grant{};
  if (TEMP_FAILURE_RETRY(send(socket_, &request, sizeof request, MSG_NOSIGNAL)) <= 0 ||
      TEMP_FAILURE_RETRY(recv(socket_, &grant, sizeof grant, 0)) <= 0) {
    std::_Exit(EXIT_FAILURE);
  }
  turn_began_ = std::chrono::steady_clock::now();
  return grant;
}

}  // namespace bulkhead::detail
