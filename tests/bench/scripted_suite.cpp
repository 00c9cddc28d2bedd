// A suite for against_test.py. Each line of the file PROGRAM.script is a benchmark: an action, a
// tab and a name. The action is a time in nanoseconds, "throw", "crash" or "hang". Each call
// appends the process's id to the file "calls". The benchmark "shy" skips itself under --against.

#include <unistd.h>

#include <bulkhead/bench.hpp>
#include <csignal>
#include <fstream>
#include <iostream>
#include <thread>

namespace bench = bulkhead::bench;
using namespace std::chrono_literals;

namespace {

void act(bench::Call& call, const std::string& action) {
  std::ofstream("calls", std::ios::app) << getpid() << '\n';
  if (action == "throw") throw std::runtime_error("wrong answer");
  if (action == "crash") raise(SIGKILL);
  if (action == "hang") pause();
  std::this_thread::sleep_for(1ms);  // As long as a turn, so that each round ends one.
  call.set_time(std::chrono::nanoseconds(std::stol(action)));
}

}  // namespace

int main(int argc, char** argv) {
  bench::Suite suite;
  std::ifstream script(argv[0] + std::string(".script"));
  for (std::string action, name;
       std::getline(script, action, '\t') && std::getline(script, name);) {
    suite.add(name, [action, name](bench::Run& run) {
      std::cout << "Benchmarks may print.\n";
      if (name == "shy" && std::getenv("BULKHEAD_BENCH_TURNS") != nullptr) run.skip("in a child");
      run.measure([&](bench::Call& call) { act(call, action); },
                  {.time = 0s, .warm_up = 0s, .min_rounds = 2, .batch = 1, .pin = false});
    });
  }
  return suite.main(argc, argv);
}
