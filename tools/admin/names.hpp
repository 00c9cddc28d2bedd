#pragma once

#include <string>
#include <string_view>

#include "bulkhead/plan.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail::admin {

/// Like `printable`, but different names stay different: a backslash is doubled, and every byte of
/// a control character is written.
inline std::string escaped(std::string_view name) {
  std::string out;
  while (!name.empty()) {
    const std::size_t length = utf8_length(name);
    const std::string_view character = name.substr(0, length != 0 ? length : 1);
    if (character == "\\") {
      out += "\\\\";
    } else if (printable(character) == character) {
      out += character;
    } else {
      for (const char& byte : character) out += printable({&byte, 1});
    }
    name.remove_prefix(character.size());
  }
  return out;
}

/// Stands for the job names past `max_job_names`. `escaped` gives it for no name.
inline constexpr std::string_view other_job_names = "\\other";

inline std::string name_of(PoolKind kind) { return std::string(to_string(kind)); }
inline std::string name_of(IoBackend backend) { return std::string(to_string(backend)); }

}  // namespace bulkhead::detail::admin
