// The main function of every test program: doctest, plus time limits, skips and seeds.

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <iostream>
#include <optional>
#include <random>

#include "tests/support/seed.hpp"
#include "tests/support/skip.hpp"

namespace {

constexpr double default_limit_seconds = 60;
constexpr double longest_limit_seconds = 1e9;
constexpr int exit_all_skipped = 77;  // as Meson understands it

[[noreturn]] void give_up(std::string_view why) {
  std::cerr << "error: " << why << '\n';
  std::_Exit(EXIT_FAILURE);
}

template <class Number>
std::optional<Number> number_from_environment(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  Number number{};
  const char* end = text + std::strlen(text);
  const auto parsed = std::from_chars(text, end, number);
  if (parsed.ec != std::errc{} || parsed.ptr != end) {
    give_up(std::string(name) + " must be a whole number, not negative, but is '" + text + "'");
  }
  return number;
}

std::atomic<const char*> running_case{""};
std::atomic<bool> running_case_skipped{false};

/// Aborts the process when a case runs too long. It is a kernel timer and a signal because tests
/// count threads and fork; a real-time signal leaves SIGALRM to the tests.
class Watchdog {
 public:
  Watchdog() {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGRTMIN + 9;
    if (std::signal(event.sigev_signo, expire) == SIG_ERR ||
        timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0) {
      give_up(std::string("cannot set a time limit: ") + std::strerror(errno));
    }
  }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { timer_delete(timer_); }

  void arm(double seconds) {
    double whole = 0;
    const double fraction = std::modf(std::min(seconds, longest_limit_seconds), &whole);
    itimerspec when{};
    when.it_value = {static_cast<std::time_t>(whole), static_cast<long>(fraction * 1e9)};
    timer_settime(timer_, 0, &when, nullptr);
  }

 private:
  static void expire(int /*signal*/) {
    for (const char* part : {"\nTime limit exceeded in: ", running_case.load(), "\n"}) {
      if (write(STDERR_FILENO, part, std::strlen(part)) < 0) break;
    }
    std::signal(SIGABRT, SIG_DFL);  // doctest's handler takes locks that the hung case may hold
    std::abort();
  }

  timer_t timer_{};
};

struct Tally {
  unsigned passed = 0;
  unsigned failed = 0;
  unsigned skipped = 0;
} tally;

/// Times and counts the cases. tools/lib/tally.py adds up the line that it prints at the end.
class Supervisor : public doctest::IReporter {
 public:
  explicit Supervisor(const doctest::ContextOptions& /*options*/) {}

  void test_case_start(const doctest::TestCaseData& test) override {
    running_case = test.m_name;
    running_case_skipped = false;
    // Scaled in place, because doctest checks the same limit once the case has ended.
    double& limit = const_cast<doctest::TestCaseData&>(test).m_timeout;
    limit = (limit > 0 ? limit : default_limit_seconds) * time_scale_;
    watchdog_.arm(limit);
  }

  void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
    watchdog_.arm(0);
    if (!stats.testCaseSuccess) {
      ++tally.failed;
    } else if (running_case_skipped) {
      ++tally.skipped;
      ++skipped_while_running_;
    } else {
      ++tally.passed;
    }
  }

  // Also called for cases that a filter left out, which are not counted at all.
  void test_case_skipped(const doctest::TestCaseData& test) override {
    if (!test.m_skip) return;
    std::cout << "Skipped: " << test.m_name << ": marked with doctest::skip\n";
    ++tally.skipped;
  }

  void test_run_end(const doctest::TestRunStats& stats) override {
    if (getpid() != process_) return;  // a forked child that crashed, perhaps on purpose
    // Keeps doctest's own summary, which comes next, from calling those cases passed.
    const_cast<doctest::TestRunStats&>(stats).numTestCasesPassingFilters -= skipped_while_running_;
    std::cout << "\nCases: " << tally.passed << " passed, " << tally.failed << " failed, "
              << tally.skipped << " skipped\n";
  }

  void report_query(const doctest::QueryData&) override {}
  void test_run_start() override {}
  void test_case_reenter(const doctest::TestCaseData&) override {}
  void test_case_exception(const doctest::TestCaseException&) override {}
  void subcase_start(const doctest::SubcaseSignature&) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData&) override {}
  void log_message(const doctest::MessageData&) override {}

 private:
  Watchdog watchdog_;
  pid_t process_ = getpid();
  unsigned time_scale_ = number_from_environment<unsigned>("BULKHEAD_TIME_SCALE").value_or(1);
  unsigned skipped_while_running_ = 0;
};

}  // namespace

void test::skip(std::string_view reason) {
  running_case_skipped = true;
  std::cout << "Skipped: " << running_case.load() << ": " << reason << '\n';
}

std::uint64_t test::seed() {
  static const std::uint64_t chosen = [] {
    const auto given = number_from_environment<std::uint64_t>("BULKHEAD_SEED");
    const std::uint64_t seed = given ? *given : std::random_device{}();
    std::cout << "To repeat this run, set BULKHEAD_SEED=" << seed << '\n';
    return seed;
  }();
  return chosen;
}

int main(int argc, char** argv) {
  // By lines, so that an abort loses no output and a forked child repeats none.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  doctest::registerReporter<Supervisor>("supervisor", 0, /*isReporter=*/false);
  const int status = doctest::Context(argc, argv).run();
  return status == 0 && tally.passed == 0 && tally.skipped > 0 ? exit_all_skipped : status;
}
