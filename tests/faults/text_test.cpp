#include "runtime/base/text.hpp"

#include <doctest/doctest.h>

#include <bulkhead/bulkhead.hpp>
#include <sstream>

#include "runtime/base/number_text.hpp"

using bulkhead::detail::printable;

TEST_CASE("enumerations print as they are spelt") {
  using namespace bulkhead;
  std::ostringstream out;
  out << Status::cancelled << ' ' << PoolKind::blocking << ' ' << IoBackend::fallback << ' '
      << Growth::when_queue_is_full << ' ' << WhenFull::hand_over << ' ' << Priority::low << ' '
      << FileType::block_device << ' ' << CircuitBreaker::State::half_open;
  CHECK(out.str() ==
        "cancelled blocking fallback when_queue_is_full hand_over low block_device half_open");
}

TEST_CASE("printable keeps UTF-8") {
  for (const char* text : {"", "plain", "\u00a0\u00e9", "\u07ff\u0800", "\ud7ff\ue000\uffff",
                           "\U00010000\U0010ffff"}) {
    CHECK(printable(text) == text);
  }
}

TEST_CASE("printable escapes controls") {
  CHECK(printable(std::string_view("\0\n\x1b\x7f", 4)) == R"(\x00\x0a\x1b\x7f)");
  CHECK(printable("\xc2\x80-\xc2\x9f") == R"(\x80-\x9f)");
}

TEST_CASE("printable escapes each byte that is not UTF-8") {
  CHECK(printable("a\x9b-\xff") == R"(a\x9b-\xff)");
  CHECK(printable("\xc0\xaf") == R"(\xc0\xaf)");                  // overlong
  CHECK(printable("\xe0\x9f\xbf") == R"(\xe0\x9f\xbf)");          // overlong
  CHECK(printable("\xf0\x8f\xbf\xbf") == R"(\xf0\x8f\xbf\xbf)");  // overlong
  CHECK(printable("\xed\xa0\x80") == R"(\xed\xa0\x80)");          // a surrogate
  CHECK(printable("\xf4\x90\x80\x80") == R"(\xf4\x90\x80\x80)");  // beyond Unicode
  CHECK(printable("\xe2\x82") == R"(\xe2\x82)");                  // cut short
  CHECK(printable("\xc2\xc3\xa9") == "\\xc2\xc3\xa9");
}

TEST_CASE("a measured time is rounded into the unit that suits it") {
  using bulkhead::detail::rounded_time;
  CHECK(rounded_time(0, 3) == "0 ns");
  CHECK(rounded_time(950, 2) == "950 ns");
  CHECK(rounded_time(1'260'000, 2) == "1.3 ms");
  CHECK(rounded_time(-12'345, 4).starts_with("-12.3"));
  CHECK(rounded_time(999'900, 3) == "1.00 ms");
  CHECK(rounded_time(4e12, 3) == "4000 s");
  CHECK(rounded_time(HUGE_VAL, 3) == "never");
}
