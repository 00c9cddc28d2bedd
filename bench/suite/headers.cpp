// What including the library costs each source of a program.

#include "bench/suite/suite.hpp"
#include "bench/suite/system.hpp"

namespace suite {
namespace {

#ifdef SUITE_HAS_TBB
constexpr bool has_tbb_headers = true;
#else
constexpr bool has_tbb_headers = false;
#endif

Side including(const std::string& name, const std::string& header) {
  return {name, [header](std::size_t) {
            const std::string compile = "CCACHE_DISABLE=1 " SUITE_COMPILER
                                        R"( -std=c++20 -fsyntax-only -I"$0" -include "$1" -x c++)";
            return Answer{
                output_of({"sh", "-c", compile + " /dev/null", SUITE_HEADERS, header}).size()};
          }};
}

void include_everything(Row& row) {
  if (!has_tbb_headers) return row.skip("oneTBB is not installed");
  row.score(row.hold({.sides = {including("bulkhead", "bulkhead/bulkhead.hpp"),
                                including("onetbb", "tbb/tbb.h")},
                      .expected = 0,
                      .weigh = false}),
            {"onetbb"}, at_least(1));
}

}  // namespace

void add_headers(Suite& suite) { suite.add("compile/include", include_everything); }

}  // namespace suite
