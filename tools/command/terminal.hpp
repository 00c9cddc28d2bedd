#pragma once

#include <chrono>

#include "tools/command/view.hpp"

namespace bulkhead::detail::command {

/// Takes the terminal over, and gives it back when it ends, or when a signal ends or stops the
/// program. There is one at a time.
class Terminal {
 public:
  enum class Event : unsigned char { time, redraw, quit };

  /// Whether the standard output is one that can be drawn on.
  static bool is_present();

  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  Screen screen() const;
  void show(const Lines& lines) const;
  Event wait(std::chrono::steady_clock::time_point until) const;

 private:
  bool reads_keys_;
};

/// Whether the locale's text is UTF-8.
bool has_unicode();

}  // namespace bulkhead::detail::command
