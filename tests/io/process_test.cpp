#include <sys/resource.h>
#include <sys/wait.h>

#include <cstring>

#include "tests/io/support.hpp"
#include "tests/support/seccomp.hpp"

namespace {

using namespace test;
using bh::Stdio;

bh::ProcessOptions all_piped() {
  return {.input = Stdio::pipe, .output = Stdio::pipe, .errors = Stdio::pipe};
}

bh::Process start_shell(bh::Runtime& rt, const std::string& script,
                        const bh::ProcessOptions& options = all_piped()) {
  return rt.run(rt.io().spawn({"sh", "-c", script}, options));
}

bool has_children() {
  siginfo_t found{};
  return waitid(P_ALL, 0, &found, WEXITED | WNOHANG | WNOWAIT) == 0;
}

TEST_CASE("a child takes and gives more than its pipes hold, and its status comes back") {
  bh::Runtime rt{io_config(each_backend())};
  const std::string text = random_bytes(3 << 20);
  const bh::Process child = start_shell(rt, "cat; echo oops >&2; exit 3");
  const bh::ProcessOutput all = rt.run(child.communicate(text));
  CHECK(all.output == text);
  CHECK(all.errors == "oops\n");
  CHECK(all.status == 3);
  CHECK(rt.run(child.wait()) == 3);
  CHECK(rt.run(start_shell(rt, "exit 0").communicate(text)).status == 0);
  CHECK(rt.run(start_shell(rt, "cat", {}).wait()) == 0);
  CHECK_FALSE(has_children());
}

TEST_CASE("one child's output is another's input, which blocks as programs expect") {
  bh::Runtime rt{io_config(each_backend())};
  const bh::Process first = start_shell(rt, "exec cat");
  const bh::Process second =
      start_shell(rt, "grep flags /proc/self/fdinfo/0; exec cat",
                  {.input = Stdio::descriptor(first.output().fd()), .output = Stdio::pipe});
  rt.run(first.output().close());
  bh::Reader reader(second.output());
  const std::string flags(rt.run(reader.read_line()).value_or(""));
  CHECK((std::stoi(flags.substr(flags.find('\t')), nullptr, 8) & O_NONBLOCK) == 0);
  rt.run(first.input().write_all("through\n"));
  CHECK(rt.run(reader.read_line()) == "through");
}

TEST_CASE("a deadline kills the child and what it has started, and leaves no zombie") {
  const auto clock = std::make_shared<bh::ManualClock>();
  bh::Config config = io_config(each_backend());
  config.clock = clock;
  bh::Runtime rt{config};
  const bh::Process child = start_shell(rt, "trap '' TERM; sleep 1000 & echo started; wait");
  bh::Reader reader(child.output());
  CHECK(rt.run(reader.read_line()) == "started");
  auto waiting = rt.cpu().submit(child.wait(), {.timeout = 1s});
  until_active(rt.io(), 1);
  clock->advance(1s);
  CHECK(waiting.result().status() == bh::Status::timed_out);
  CHECK_FALSE(has_children());
  CHECK_FALSE(rt.run(reader.read_line()).has_value());  // The sleep held the pipe too.
  CHECK(rt.run(child.wait()) == -SIGKILL);
}

TEST_CASE("a child that is dropped, or says too much, is killed and reaped") {
  const bh::Config config = io_config(each_backend());
  const std::size_t descriptors = open_descriptors();
  {
    bh::Process outliving;
    bh::Runtime rt{config};
    for (int i = 0; i < 20; ++i) start_shell(rt, "exec sleep 1000");
    until([] { return !has_children(); });
    const bh::Process talker = start_shell(rt, "exec yes");
    CHECK(error_of(rt, talker.communicate({}, 100'000)).code().value() == EMSGSIZE);
    outliving = start_shell(rt, "exec sleep 1000");
  }
  CHECK_FALSE(has_children());
  CHECK(open_descriptors() == descriptors);
}

TEST_CASE("a child can be signalled, with or without a pidfd") {
  const bh::Config config = io_config(each_backend());
  const auto check = [&] {
    bh::Runtime rt{config};
    const bh::Process child = start_shell(rt, "exec sleep 1000");
    auto waiting = rt.cpu().submit(child.wait());
    child.kill(SIGTERM);
    CHECK(waiting.get() == -SIGTERM);
    CHECK_NOTHROW(child.kill());
  };
  check();
  with_denied({"pidfd_open"}, ENOSYS, check);
}

TEST_CASE("a child gets its directory, its environment and its descriptors, in any order") {
  const Folder folder;
  bh::Runtime rt{io_config(each_backend())};
  Channel one;
  Channel other;
  folder.file("name", "here");
  const bh::Process child =
      start_shell(rt, R"(read x <name; echo "$x $A$HOME"; echo 3 >&3; echo 4 >&4)",
                  {.output = Stdio::descriptor(one.in),
                   .descriptors = {other.in, one.in},
                   .directory = folder.path(),
                   .variables = {"A=b"},
                   .inherits_variables = false});
  CHECK(rt.run(child.wait()) == 0);
  CHECK(one.rest() == "here b\n4\n");
  CHECK(other.rest() == "3\n");
  CHECK_THROWS_AS(static_cast<void>(child.communicate("lost")), bh::UsageError);
}

TEST_CASE(
    "a child's variables override those that it inherits, and its errors can join its output") {
  bh::Runtime rt{io_config(each_backend())};
  const bh::Process child = start_shell(
      rt, "env >&2", {.output = Stdio::pipe, .errors = Stdio::output, .variables = {"HOME=/new"}});
  CHECK_THROWS_AS(static_cast<void>(child.errors()), bh::UsageError);
  const std::string listed = rt.run(child.communicate()).output;
  CHECK(listed.find("HOME=/new\n") != std::string::npos);
  const char* path = std::getenv("PATH");
  CHECK(listed.find(path != nullptr ? path : "") != std::string::npos);
  const Link link = rt.run(make_link(rt.io()));
  CHECK_THROWS_AS(start_shell(rt, "", {.input = Stdio::descriptor(link.client.fd())}),
                  bh::UsageError);
}

TEST_CASE("a child that is released outlives its Process and its runtime") {
  Channel gate;
  int pid = 0;
  {
    bh::Runtime rt{io_config(each_backend())};
    pid = start_shell(rt, "read x; exit 7", {.input = Stdio::descriptor(gate.out)}).release();
  }
  gate.put("\n");
  int status = 0;
  CHECK(waitpid(pid, &status, 0) == pid);
  CHECK(WEXITSTATUS(status) == 7);
}

TEST_CASE("a child has the process's CPUs, priority and signal mask, whoever asks") {
  const int cpu = bh::Machine::detect().cpus.front().id;
  const int lower = std::min(getpriority(PRIO_PROCESS, 0) + 5, 19);
  const auto ignored = std::signal(SIGPIPE, SIG_IGN);
  bh::Runtime rt{{.cpu = {{.workers = 1, .cpus = {cpu}, .nice = lower}},
                  .io = {{.backend = each_backend(), .cpus = {cpu}, .nice = lower}}}};
  const bh::Process child = rt.run(rt.io().spawn({"cat", "/proc/self/status", "-"}, all_piped()));
  std::signal(SIGPIPE, ignored);
  CHECK(getpriority(PRIO_PROCESS, static_cast<id_t>(child.pid())) == getpriority(PRIO_PROCESS, 0));
  std::array<cpu_set_t, 2> masks{};
  sched_getaffinity(child.pid(), sizeof(cpu_set_t), masks.data());
  sched_getaffinity(0, sizeof(cpu_set_t), &masks[1]);
  CHECK(CPU_EQUAL(masks.data(), &masks[1]));
  const std::string status = rt.run(child.communicate()).output;
  const auto field = [](const std::string& text, const char* name) {
    const std::size_t start = text.find(name) + std::strlen(name);
    return text.substr(start, text.find('\n', start) - start);
  };
  CHECK(field(status, "SigBlk:") == field(contents_of("/proc/self/status"), "SigBlk:"));
  CHECK((std::stoull(field(status, "SigIgn:"), nullptr, 16) >> (SIGPIPE - 1) & 1) == 0);
}

TEST_CASE("a program that cannot start is an error that names it, and leaks nothing") {
  bh::Runtime rt{io_config(each_backend())};
  const std::size_t descriptors = open_descriptors();
  const bh::IoError missing = error_of(rt, rt.io().spawn({"no-such-program"}, all_piped()));
  CHECK(missing.code().value() == ENOENT);
  CHECK(mentions(missing, "no-such-program"));
  CHECK(mentions(error_of(rt, rt.io().spawn({"sh"}, {.directory = "/no/such"})), "/no/such"));
  CHECK(error_of(rt, rt.io().spawn({"sh", std::string(1, '\0')})).code().value() == EINVAL);
  CHECK(error_of(rt, rt.io().spawn({"sh"}, {.descriptors = {-1}})).code().value() == EBADF);
  CHECK_THROWS_AS(rt.run(rt.io().spawn({})), bh::UsageError);
  until([&] { return open_descriptors() == descriptors; });
  rt.io().shutdown(1min);
  CHECK_THROWS_AS(rt.run(rt.io().spawn({"sh"})), bh::Rejected);
  CHECK_FALSE(has_children());
}

}  // namespace
