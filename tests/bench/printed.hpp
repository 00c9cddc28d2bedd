#pragma once

#include <sstream>
#include <string>
#include <string_view>

namespace test {

template <class T>
bool prints(const T& value, std::string_view part) {
  std::ostringstream text;
  text << value;
  return text.str().find(part) != std::string::npos;
}

}  // namespace test
