// A user's program. It leans on what breaks first between a program and a shared library: the
// thread-local state that inline code reads, and the types of exceptions that the library throws.

#include <bulkhead/bulkhead.hpp>
#include <cstdlib>
#include <iostream>

namespace bh = bulkhead;
using namespace std::chrono_literals;

namespace {

void expect(bool holds, const char* what) {
  if (holds) return;
  std::cerr << "FAILED: " << what << '\n';
  std::exit(EXIT_FAILURE);
}

template <class Error>
bool throws(auto function) {
  try {
    function();
  } catch (const Error&) {
    return true;
  }
  return false;
}

bh::Task<int> sum_below(int limit) {
  co_await bh::sleep_for(1ms);
  co_return bh::parallel_reduce(0, limit, 0, [](int i) { return i; }, std::plus());
}

}  // namespace

int main() {
  bh::Runtime rt;
  std::cout << rt.plan();
  expect(rt.run(sum_below(1000)) == 499'500, "a loop in a coroutine");
  expect(throws<bh::UsageError>([&] { rt.cpu("none"); }), "UsageError");
  expect(throws<bh::IoError>([&] { rt.run(rt.io().open("")); }), "IoError");
  expect(throws<bh::TimedOut>([&] { rt.run(bh::sleep_for(1h), {.timeout = 1ms}); }), "TimedOut");

  // The other way: the library tells a job's status from the type of what the program threw.
  auto stubborn = rt.cpu().submit([] {
    while (!bh::this_task::stop_requested()) continue;
    throw bh::Cancelled("thrown by the program");
  });
  stubborn.cancel();
  expect(stubborn.result().status() == bh::Status::cancelled, "Cancelled");
}
