#pragma once

// Refuses compilers that accept Bulkhead's coroutines and then generate wrong code for them.
// meson.build makes the same check, so that a build stops before it starts.

#if defined(__clang__)
#if __clang_major__ < 19
#error Bulkhead needs Clang 19+ or GCC 13+: older Clang writes to the frame of a coroutine that \
another thread has resumed. Install Clang 19 (apt install clang-19) and build with CXX=clang++-19.
#endif
#elif defined(__GNUC__) && __GNUC__ < 13
#error Bulkhead needs Clang 19+ or GCC 13+: older GCC destroys the captures of a lambda twice \
inside co_await. Install Clang 19 (apt install clang-19) and build with CXX=clang++-19.
#endif

#if __cplusplus < 202002L
#error Bulkhead needs C++20 or later: compile with -std=c++20.
#endif
