#pragma once

#include <atomic>
#include <functional>
#include <string_view>

#include "bulkhead/config.hpp"

namespace bulkhead::detail {

/// Tells the user what no caller can be told, through `Config::log` and `Config::on_error`.
class Reporter {
 public:
  explicit Reporter(const Config& config) : on_error_(config.on_error), log_(config.log) {}

  void log(std::string_view line) const noexcept;
  /// In the caller's own scope. `report_in_context` is the usual way here.
  void report(const ErrorReport& report) const noexcept;

  /// From now on everything goes to standard error: what the callbacks use may be gone.
  void drop_callbacks() noexcept { has_callbacks_.store(false); }

 private:
  std::function<void(const ErrorReport&)> on_error_;
  std::function<void(std::string_view)> log_;
  std::atomic<bool> has_callbacks_{true};
};

}  // namespace bulkhead::detail
