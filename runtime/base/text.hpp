#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace bulkhead::detail {

/// The length of the UTF-8 character that `text` starts with, or 0 if it starts with none.
inline std::size_t utf8_length(std::string_view text) noexcept {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

/// No more than `size` bytes, and no half of a UTF-8 character.
inline std::string_view cut_to(std::string_view text, std::size_t size) noexcept {
  if (text.size() <= size) return text;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  return text.substr(0, size);
}

/// Users' text made safe for a log line or a terminal: control characters, and bytes that are not
/// UTF-8, become \xNN.
inline std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string out;
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    const std::string_view character = text.substr(0, length != 0 ? length : 1);
    const auto last = static_cast<unsigned char>(character.back());
    // U+0080 to U+009F are controls too, and terminals obey them.
    const bool c1_control = character.front() == '\xc2' && last < 0xa0;
    if (length == 0 || last < 0x20 || last == 0x7f || c1_control) {
      out += {'\\', 'x', digits[last >> 4], digits[last & 15]};
    } else {
      out += character;
    }
    text.remove_prefix(character.size());
  }
  return out;
}

inline std::string in_quotes(std::string_view text) { return '"' + printable(text) + '"'; }

inline std::string job_label(std::string_view name) {
  return name.empty() ? "an unnamed job" : "job " + in_quotes(name);
}

/// The name of an enumerator, given all of them in order.
inline std::string_view spelling(auto value,
                                 std::initializer_list<std::string_view> names) noexcept {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? std::data(names)[index] : "invalid";
}

}  // namespace bulkhead::detail
