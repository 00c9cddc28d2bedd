// Which system calls an IO operation makes, and on which thread.

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include <atomic>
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
