#pragma once

#include <regex>
#include <string>

#include "bulkhead/errors.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {

/// Selects the names that contain a regular expression.
class NameFilter {
 public:
  /// Throws `UsageError` if `filter` is not one.
  explicit NameFilter(const std::string& filter) {
    try {
      pattern_ = filter;
    } catch (const std::regex_error& error) {
      throw UsageError("the filter " + in_quotes(filter) +
                       " is not a regular expression: " + error.what());
    }
  }

  bool operator()(const std::string& name) const { return std::regex_search(name, pattern_); }

  /// The filter that selects `name` alone.
  static std::string exactly(const std::string& name) {
    return '^' + std::regex_replace(name, std::regex(R"([\\^$.|?*+()[\]{}])"), R"(\$&)") + '$';
  }

 private:
  std::regex pattern_;
};

}  // namespace bulkhead::detail
