#pragma once

#include <doctest/doctest.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <initializer_list>

#include "tests/support/skip.hpp"

namespace test {

inline constexpr int exit_no_filter = 77;

/// Runs `body` in a forked child and gives its wait status: 0 unless an assertion in it fails, or
/// it throws or crashes. Call it while the process has no other threads.
inline int status_of_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // The case's time limit ends only the parent.
    // Outside a test run, doctest hands each failed assertion to a handler.
    doctest::Context context;
    context.setAsDefaultForAssertsOutOfTestCases();
    context.setAssertHandler([](const doctest::AssertData& failed) {
      std::fprintf(stderr, "%s:%d: failed in a child process: %s\n  values: %s\n", failed.m_file,
                   failed.m_line, failed.m_expr, failed.m_decomp.c_str());
      std::_Exit(EXIT_FAILURE);
    });
    doctest::is_running_in_test = false;
    try {
      body();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "thrown in a child process: %s\n", error.what());
      std::_Exit(EXIT_FAILURE);
    } catch (...) {
      std::_Exit(EXIT_FAILURE);
    }
    std::_Exit(EXIT_SUCCESS);
  }
  int status = 0;
  REQUIRE(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
  return status;
}

/// Runs `body` in a forked child, whose failure fails the running case.
inline void in_child(const std::function<void()>& body) {
  const int status = status_of_child(body);
  if (WIFEXITED(status) && WEXITSTATUS(status) == exit_no_filter) {
    return skip("this system cannot load a seccomp filter");
  }
  CHECK_MESSAGE(status == 0, "the child process failed; see its output above");
}

/// `in_child`, with each of `calls` failing with `error`, as a container's filter would have it:
///
///     test::with_denied({"mbind", "set_mempolicy"}, EPERM, [] { CHECK(...); });
inline void with_denied(std::initializer_list<const char*> calls, int error,
                        const std::function<void()>& body, const scmp_arg_cmp* only_if = nullptr) {
  in_child([&] {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    for (const char* call : calls) {
      const int number = seccomp_syscall_resolve_name(call);
      REQUIRE(seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(error), number,
                                     only_if != nullptr ? 1 : 0, only_if) == 0);
    }
    if (seccomp_load(filter) != 0) std::_Exit(exit_no_filter);
    seccomp_release(filter);
    body();
  });
}

}  // namespace test
