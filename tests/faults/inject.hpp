#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>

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

/// A call that the library makes through `syscall`, as it does all of its IO.
struct SystemCall {
  long number;
  std::array<long, 6> args;
};

/// While it lives, `hook` sees each such call but the futex calls, first and on the calling thread.
/// If it gives a result, the kernel is not asked. Declare it before the runtime.
class CallHook {
 public:
  using Function = std::function<std::optional<long>(const SystemCall&)>;

  explicit CallHook(Function hook);
  CallHook(const CallHook&) = delete;
  CallHook& operator=(const CallHook&) = delete;
  ~CallHook();

 private:
  Function hook_;
};

/// Since the process began. The watchdog allocates too, at times of its own.
std::uint64_t allocations_by_workers();

}  // namespace test
