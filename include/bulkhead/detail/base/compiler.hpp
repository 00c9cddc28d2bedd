#pragma once

// Refuses compilers that accept Bulkhead's coroutines and then generate wrong code for them.
// meson.build makes the same check, so that a build stops before it starts.

// Compilers go on after #error, and would bury it under hundreds more. A missing file stops them.
// clang-format off
#if defined(__clang__) && __clang_major__ < 19
// It writes to the frame of a coroutine that another thread has resumed.
#include "Bulkhead needs Clang 19+ or GCC 13+: apt install clang-19, and set CXX=clang++-19"
#elif !defined(__clang__) && defined(__GNUC__) && __GNUC__ < 13
// It destroys the captures of a lambda twice inside co_await.
#include "Bulkhead needs Clang 19+ or GCC 13+: apt install clang-19, and set CXX=clang++-19"
#elif __cplusplus < 202002L
#include "Bulkhead needs C++20 or later: compile with -std=c++20"
#endif

// C++26's `= delete("why")`. GCC has no quiet way to use it earlier, but shows the line.
#ifdef __clang__
#define BULKHEAD_DELETE(why) \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wc++26-extensions\"") \
  delete(why) _Pragma("clang diagnostic pop")
#else
#define BULKHEAD_DELETE(why) delete
#endif
// clang-format on
