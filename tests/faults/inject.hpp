#pragma once

#include <cstdint>

namespace test {

/// What the linker has routed through inject.cpp, in the tests and in the library.
enum class Resource : unsigned char { memory, threads };

enum class Lasting : bool { once, for_good };

/// While it lives, the request that follows `successes` others fails, on whichever thread.
class Shortage {
 public:
  Shortage(Resource resource, std::int64_t successes, Lasting lasting);
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
  ~Shortage();

  bool has_struck() const;

 private:
  Resource resource_;
};

/// Since the process began. The watchdog allocates too, at times of its own.
std::uint64_t allocations_by_workers();

}  // namespace test
