#include "log.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <mutex>

namespace backend {
namespace {

/// A pipe that has any room has PIPE_BUF bytes of it.
bool write_at_once(std::string_view line) {
  static std::mutex one_at_a_time;
  const std::lock_guard locked(one_at_a_time);
  pollfd query{STDERR_FILENO, POLLOUT, 0};
  return poll(&query, 1, 0) == 1 &&
         ::write(STDERR_FILENO, line.data(), std::min<std::size_t>(line.size(), PIPE_BUF)) > 0;
}

}  // namespace

void Log::write(std::string_view text) {
  const std::string* id = trace_id.get();
  const std::string line = '[' + (id != nullptr ? *id : "-") + "] " + std::string(text) + '\n';
  if (lines_.try_send(line)) return;
  if (!lines_.closed() || !write_at_once(line)) ++dropped_;
}

void Log::problem(std::string_view text) {
  if (verbose_ || problems_.try_acquire()) {
    write(text);
  } else {
    ++dropped_;
  }
}

bh::Task<> Log::run(bh::IoPool& io) {
  while (std::optional<std::string> text = co_await lines_.receive()) {
    for (std::size_t more = lines_.size(); more > 0; --more) {
      *text += lines_.try_receive().value_or("");
    }
    if (const std::size_t dropped = dropped_.exchange(0)) {
      *text += "[-] " + std::to_string(dropped) + " lines were left out\n";
    }
    // A log that cannot be written is no reason to stop serving.
    static_cast<void>(co_await bh::as_result(io.write_all(STDERR_FILENO, *text)));
  }
}

}  // namespace backend
