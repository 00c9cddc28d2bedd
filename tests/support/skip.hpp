#pragma once

#include <string_view>

namespace test {

/// Prints the reason and counts the running case as skipped, unless it fails. It does not leave
/// the case, so write `if (!available) return test::skip("why");`.
void skip(std::string_view reason);

}  // namespace test
