#include <sys/wait.h>

#include "tests/io/support.hpp"

namespace {

using namespace test;

bool has_default_action(int number) {
  struct sigaction action{};
  sigaction(number, nullptr, &action);
  return action.sa_handler == SIG_DFL;
}

TEST_CASE("signals that are made on a worker, long after the threads, reach each subscriber") {
  bh::Runtime rt{io_config(each_backend())};
  {
    const bh::Signals both = rt.run([&] { return bh::Signals{rt.io(), {SIGALRM, SIGUSR1}}; });
    {
      const bh::Signals one{rt.io(), {SIGALRM}};
      auto waiting = rt.cpu().submit(one.next());
      until_active(rt.io(), 2);
      kill(getpid(), SIGALRM);
      CHECK(waiting.get() == SIGALRM);
    }
    CHECK(rt.run(both.next()) == SIGALRM);
    auto stopped = rt.cpu().submit(both.next());
    until_active(rt.io(), 2);
    stopped.cancel();
    CHECK(stopped.result().status() == bh::Status::cancelled);
    raise(SIGALRM);
    CHECK(rt.run(both.next()) == SIGALRM);
  }
  CHECK(has_default_action(SIGALRM));
}

TEST_CASE("a flood of one signal does not push out another") {
  bh::Runtime rt{io_config(each_backend())};
  const bh::Signals signals{rt.io(), {SIGUSR1, SIGUSR2}};
  for (int i = 0; i < 70'000; ++i) raise(SIGUSR1);
  raise(SIGUSR2);
  int before = 0;
  while (rt.run(signals.next()) == SIGUSR1) ++before;
  CHECK(before == 32);
}

TEST_CASE("a signal that every thread blocks is received too") {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR2);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  {
    bh::Runtime rt{io_config(each_backend())};
    const bh::Signals signals{rt.io(), {SIGUSR2}};
    auto waiting = rt.cpu().submit(signals.next());
    until_active(rt.io(), 2);
    kill(getpid(), SIGUSR2);
    CHECK(waiting.get() == SIGUSR2);
  }
  pthread_sigmask(SIG_UNBLOCK, &blocked, nullptr);
}

TEST_CASE("a forked child's signal ends the child, and is not its parent's") {
  bh::Runtime rt{io_config(each_backend())};
  const bh::Signals signals{rt.io(), {SIGUSR1, SIGUSR2}};
  const pid_t child = fork();
  if (child == 0) {
    raise(SIGUSR1);
    std::_Exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGUSR1));
  raise(SIGUSR2);
  CHECK(rt.run(signals.next()) == SIGUSR2);
}

TEST_CASE("a signal that cannot be awaited is refused, and no handler is changed") {
  bh::Runtime rt{io_config(each_backend())};
  for (const int number : {SIGKILL, SIGSEGV, SIGURG, 0, -1, 1000}) {
    CHECK_THROWS_AS((bh::Signals{rt.io(), {SIGUSR1, number}}), bh::UsageError);
  }
  CHECK_THROWS_AS((bh::Signals{rt.io(), {}}), bh::UsageError);
  CHECK(has_default_action(SIGUSR1));
}

}  // namespace
