#include "log.hpp"

#include <unistd.h>

#include <cstdio>

namespace backend {

void Log::write(std::string_view text) {
  const std::string* id = trace_id.get();
  const std::string line = '[' + (id != nullptr ? *id : "-") + "] " + std::string(text) + '\n';
  if (lines_.try_send(line)) return;
  if (lines_.closed()) {
    std::fputs(line.c_str(), stderr);
  } else {
    ++dropped_;
  }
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
