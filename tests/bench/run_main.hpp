#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "bulkhead/bench.hpp"

namespace test {

/// A folder that is removed afterwards.
struct Scratch {
  std::string path = std::filesystem::temp_directory_path() / "bulkhead-bench-XXXXXX";

  Scratch() { REQUIRE(mkdtemp(path.data()) != nullptr); }
  ~Scratch() { std::filesystem::remove_all(path); }
};

struct Outcome {
  int status;
  std::string out, err;
};

inline Outcome run_main(const bulkhead::bench::Suite& suite,
                        const std::vector<std::string>& arguments) {
  std::vector<const char*> argv{"program"};
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  const std::ostringstream out, err;
  auto* const real_out = std::cout.rdbuf(out.rdbuf());
  auto* const real_err = std::cerr.rdbuf(err.rdbuf());
  const int status = suite.main(static_cast<int>(argv.size()), argv.data());
  std::cout.rdbuf(real_out);
  std::cerr.rdbuf(real_err);
  return {status, out.str(), err.str()};
}

/// Ten rounds of one call, which claims to take `ns`.
inline void measure_as(bulkhead::bench::Run& run, double ns, std::string_view label = "") {
  const std::chrono::duration<double, std::nano> time(ns);
  run.measure(label, [time](bulkhead::bench::Call& call) { call.set_time(time); },
              {.time = {}, .warm_up = {}, .batch = 1, .pin = false});
}

}  // namespace test
