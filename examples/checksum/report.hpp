#pragma once

#include <unistd.h>

#include <atomic>
#include <bulkhead/bulkhead.hpp>
#include <chrono>
#include <iomanip>
#include <sstream>
#include <string>

/// Sums go to standard output and all else to standard error, both through the IO pool.
class Report {
 public:
  explicit Report(bulkhead::IoPool& io) : io_(io) {}

  bulkhead::Task<> add_sum(const std::string& sum, const std::string& path) {
    const std::string name = escaped(path);
    // sha256sum marks a line that has escapes, and takes the name "-" for standard input.
    lines_ += (name != path ? "\\" : "") + sum + "  " + (name == "-" ? "./-" : name) + '\n';
    ++files_;
    if (to_terminal_ || lines_.size() >= 64 << 10) co_await flush();
  }

  bulkhead::Task<> flush() {
    if (to_terminal_) co_await say("");  // The progress may be on the same screen.
    co_await io_.write_all(STDOUT_FILENO, lines_);
    lines_.clear();
  }

  bulkhead::Task<> add_failure(const std::string& message) {
    ++failures_;
    return say("bulkhead-checksum: " + message + '\n');
  }

  bool shows_progress() const { return shows_progress_; }
  bulkhead::Task<> show_progress() { return say(totals()); }
  const char* erase_progress() const { return shows_progress_ ? "\r\x1b[K" : ""; }

  bool any_failed() const { return failures_ != 0; }

  std::string totals() const {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    const double megabytes = static_cast<double>(io_.stats().bytes_read) / 1e6;
    std::ostringstream text;
    text << std::fixed << std::setprecision(1) << files_ << (files_ == 1 ? " file, " : " files, ")
         << megabytes << " MB in " << std::setprecision(2) << elapsed.count() << " s, "
         << std::setprecision(0) << megabytes / elapsed.count() << " MB/s";
    if (any_failed()) text << ", " << failures_ << " failed";
    return text.str();
  }

 private:
  /// A broken standard error is no reason to stop.
  bulkhead::Task<> say(std::string text) {
    text.insert(0, erase_progress());
    static_cast<void>(co_await bulkhead::as_result(io_.write_all(STDERR_FILENO, text)));
  }

  /// As sha256sum has it, except that a terminal gets no control characters to obey.
  std::string escaped(const std::string& path) const {
    std::string name;
    for (const unsigned char c : path) {
      const bool control = c < ' ' || c == 0x7f || (name.ends_with('\xc2') && c / 32 == 4);
      if (c == '\\' || c == '\n' || c == '\r') {
        name += c == '\\' ? "\\\\" : (c == '\n' ? "\\n" : "\\r");
      } else {
        name += to_terminal_ && control ? '?' : static_cast<char>(c);
      }
    }
    return name;
  }

  bulkhead::IoPool& io_;
  const bool to_terminal_ = isatty(STDOUT_FILENO) != 0;
  const bool shows_progress_ = isatty(STDERR_FILENO) != 0;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::string lines_;
  std::atomic<std::size_t> files_{0};
  std::atomic<std::size_t> failures_{0};
};
