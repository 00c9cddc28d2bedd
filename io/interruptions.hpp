#pragma once

namespace bulkhead::detail {

/// While it lives, a signal interrupts the calling thread's system call every millisecond.
///
/// That bounds a blocking call without a change to its descriptor's flags, which other processes
/// may share. The signal is SIGURG, which is ignored by default and may come at any time anyway.
class Interruptions {
 public:
  Interruptions() noexcept;
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;
  ~Interruptions();

 private:
  int timer_ = -1;  // The kernel's number for it. -1: it gave none.
};

}  // namespace bulkhead::detail
