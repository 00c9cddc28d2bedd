// A user's program, built against the installed headers and library alone.

#include <bulkhead/plan.hpp>
#include <cstdlib>
#include <iostream>

int main() {
  const bulkhead::Plan plan = bulkhead::make_plan(bulkhead::Machine::detect(), {});
  std::cout << plan;
  return plan.pool("cpu").threads.empty() ? EXIT_FAILURE : EXIT_SUCCESS;
}
