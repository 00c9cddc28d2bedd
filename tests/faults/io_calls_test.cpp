// Which system calls an IO operation makes, and on which thread.

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include <atomic>
#include <bit>
#include <latch>

#include "tests/faults/inject.hpp"
#include "tests/io/support.hpp"

using namespace test;

namespace {

/// Whether the IO thread opens, reads and closes the folder's cached files by itself.
bool is_local(const Folder& folder) {
  struct statfs system{};
  REQUIRE(statfs(folder.path().c_str(), &system) == 0);
  return system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
         system.f_type == BTRFS_SUPER_MAGIC;
}

constexpr const char* not_local = "the temporary folder is not on ext4, XFS or Btrfs";

/// The call with which a thread waits or is woken.
bool is_hand_off(const SystemCall& call) {
  return call.number == SYS_write || call.number == SYS_read || call.number == SYS_io_uring_enter;
}

/// Holds one thread inside a system call, as a slow disk would.
class SlowCall {
 public:
  void hold() {
    has_begun_.count_down();
    may_end_.wait();
  }
  void await_start() const { has_begun_.wait(); }
  void end() { may_end_.count_down(); }

 private:
  std::latch has_begun_{1};
  std::latch may_end_{1};
};

/// Opens and closes a file, after which the IO thread knows its device and its name. What it knows
/// lasts a second, so a case that needs it tries until it has it.
void make_known(bh::Runtime& rt, const std::string& path) {
  rt.run(rt.run(rt.io().open(path)).close());
}

/// Lets a case tell the IO thread from the others.
class IoThread {
 public:
  /// From the hook, with every call.
  void watch(const SystemCall& call) {
    if (call.number == SYS_openat2) id_ = gettid();
  }
  bool is_current() const { return id_ == gettid(); }

 private:
  std::atomic<pid_t> id_{0};
};

}  // namespace

TEST_CASE(
    "read_some of cached data makes one system call on a File, and two on other descriptors") {
  const Folder folder;
  if (!is_local(folder)) return skip(not_local);
  const std::string path = folder.file("a", "text");
  std::atomic<int> calls{0};
  const CallHook hook([&](const SystemCall& call) -> std::optional<long> {
    if (!is_hand_off(call)) ++calls;
    return {};
  });
  bh::Runtime rt(io_config(each_backend()));
  const auto calls_to_read = [&](int fd) {
    const int before = calls;
    CHECK(rt.run(read_text(rt.io(), fd)) == "text");
    return calls - before;
  };
  const bh::File read_only = rt.run(rt.io().open(path));
  const bh::File writable = rt.run(rt.io().open(path, {.write = true}));
  CHECK(calls_to_read(read_only.fd()) == 1);
  CHECK(calls_to_read(writable.fd()) == 1);
  const int raw = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  CHECK(calls_to_read(raw) == 2);
  close(raw);
}

TEST_CASE("a slow write at one file's position sends no cached read of another to a helper") {
  const Folder folder;
  if (!is_local(folder)) return skip(not_local);
  SlowCall slow;
  std::atomic<int> waiting_reads{0};
  const CallHook hook([&](const SystemCall& call) -> std::optional<long> {
    if (call.number == SYS_pwritev2) slow.hold();
    if (call.number == SYS_preadv2 && (call.args[5] & RWF_NOWAIT) == 0) ++waiting_reads;
    return {};
  });
  bh::Runtime rt(io_config(each_backend()));
  const bh::File source = rt.run(rt.io().open(folder.file("a", "text")));
  const bh::File target = rt.run(rt.io().open(folder.file("b", "text"), {.write = true}));
  auto write = rt.cpu().submit(rt.io().write_all(target.fd(), "text"));
  slow.await_start();
  CHECK(rt.run(read_text(rt.io(), source.fd())) == "text");
  CHECK(waiting_reads == 0);
  CHECK(rt.run(read_text(rt.io(), target.fd())) == "text");
  CHECK(waiting_reads == 1);
  slow.end();
  write.get();
}

TEST_CASE("a name that is swapped after the IO thread's look does not change what it opens") {
  const Folder folder;
  if (!is_local(folder)) return skip(not_local);
  const std::string path = folder / "a";
  IoThread io_thread;
  std::atomic<bool> is_armed{false};
  std::atomic<bool> has_helper_opened{false};
  const CallHook hook([&](const SystemCall& call) -> std::optional<long> {
    io_thread.watch(call);
    if (call.number == SYS_openat && !io_thread.is_current()) has_helper_opened = true;
    if (call.number == SYS_statx && io_thread.is_current() && is_armed.exchange(false)) {
      std::filesystem::rename(folder.file("b", "swapped"), path);
    }
    return {};
  });
  bh::Runtime rt(io_config(each_backend()));
  std::string text;
  for (int tries = 0; tries == 0 || has_helper_opened; ++tries) {
    if (tries == 10) return skip("the IO thread opens no files here");
    make_known(rt, folder.file("a", "probed"));
    has_helper_opened = false;
    is_armed = true;
    text = rt.run(read_file(rt.io(), path));
    rt.io().wait_idle();
  }
  CHECK(text == "probed");
}

TEST_CASE("the IO thread closes nothing that might be the last hold on a large file") {
  const Folder folder;
  const std::string path = folder.file("a");
  std::filesystem::resize_file(path, std::size_t{64} << 20);
  IoThread io_thread;
  std::atomic<int> last_closes_on_io_thread{0};
  const CallHook hook([&](const SystemCall& call) -> std::optional<long> {
    io_thread.watch(call);
    if (call.number != SYS_close || !io_thread.is_current()) return {};
    int holds = 0;  // On the file, which could lose its name at any moment.
    for (const auto& link : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code is_gone;
      if (std::filesystem::equivalent(link, path, is_gone)) ++holds;
    }
    if (holds == 1) ++last_closes_on_io_thread;
    return {};
  });
  bh::Runtime rt(io_config(each_backend()));
  const std::size_t before = open_descriptors();
  for (int i = 0; i < 3; ++i) make_known(rt, path);  // The first is on a device not yet known.
  CHECK(last_closes_on_io_thread == 0);
  CHECK(open_descriptors() == before);
}

TEST_CASE("a slow close for which no helper can start holds up no socket") {
  const Folder folder;
  SlowCall slow;
  std::atomic<int> slow_fd{-1};
  const CallHook hook([&](const SystemCall& call) -> std::optional<long> {
    if (call.number == SYS_close && static_cast<int>(call.args[0]) == slow_fd) slow.hold();
    return {};
  });
  bh::Runtime rt(io_config(each_backend()));
  const bh::File file = rt.run(rt.io().open(folder / "a", {.create = true}));
  rt.io().reconfigure(rt.io().config());  // The new IO thread has no helper yet.
  const Link link = rt.run(make_link(rt.io()));
  const int fd = slow_fd = file.fd();

  const Shortage shortage(Resource::threads, 0, Lasting::for_good);
  auto closed = rt.cpu().submit(file.close());
  slow.await_start();
  CHECK(shortage.has_struck());
  check_round_trip(rt, link);
  slow_fd = -1;
  slow.end();
  closed.get();
  CHECK(fcntl(fd, F_GETFD) == -1);
  rt.io().wait_idle();
  check_balanced(rt.io().stats());
}

TEST_CASE("an append above 2 GiB is written whole, and keeps other appends and stops out") {
  constexpr std::size_t size = std::size_t{5} << 30;
  constexpr std::size_t most_in_one_call = 0x7ffff000;  // The kernel's limit.
  void* const zeros = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (zeros == MAP_FAILED) return skip("5 GiB of address space cannot be had here");
  const std::span record(static_cast<const std::byte*>(zeros), size);
  const Folder folder;
  const std::string path = folder / "log";
  SlowCall slow;
  std::size_t written = 0;
  // The file gets a '#' in place of each part of the record.
  const CallHook hook([&](const SystemCall& call) -> std::optional<long> {
    if (call.number != SYS_pwritev2) return {};
    const iovec& part = *std::bit_cast<const iovec*>(call.args[1]);
    if (part.iov_len < 100) return {};
    if (written == most_in_one_call) slow.hold();
    CHECK(part.iov_base == record.data() + written);
    CHECK(write(static_cast<int>(call.args[0]), "#", 1) == 1);
    const std::size_t taken = std::min(part.iov_len, most_in_one_call);
    written += taken;
    return static_cast<long>(taken);
  });
  bh::Runtime rt(io_config(each_backend()));
  const bh::File log = rt.run(rt.io().open(path, {.append = true, .create = true}));
  const bh::File same = rt.run(rt.io().open(path, {.append = true}));
  rt.run(log.write("<", 0));

  auto large = rt.cpu().submit(log.write(record, 0));
  slow.await_start();
  auto small = rt.cpu().submit(same.write(">", 0));
  auto by_number = rt.cpu().submit(rt.io().write_all(same.fd(), ">"));
  large.cancel();
  until_active(rt.io(), 3);
  CHECK(rt.run(rt.io().stat(path)).size == 2);
  slow.end();
  large.get();
  small.get();
  by_number.get();
  CHECK(written == size);
  CHECK(contents_of(path) == "<###>>");
  munmap(zeros, size);
}
