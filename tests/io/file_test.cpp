#include <sys/resource.h>

#include <csignal>
#include <cstring>
#include <map>
#include <set>

#include "tests/io/support.hpp"
#include "tests/support/seccomp.hpp"

using namespace test;

namespace {

bh::Task<> check_read(const bh::File& file, const std::string& expected, std::size_t offset,
                      std::size_t size) {
  std::string got(size, '\0');
  got.resize(co_await file.read(bytes_of(got), offset));
  CHECK((got == expected.substr(std::min(offset, expected.size()), size)));
}

bh::Task<std::vector<bh::WalkEntry>> walk_all(bh::IoPool& io, std::vector<std::string> roots) {
  std::vector<bh::WalkEntry> entries;
  bh::Walk walk = io.walk(std::move(roots));
  while (auto entry = co_await walk.next()) entries.push_back(std::move(*entry));
  co_return entries;
}

}  // namespace

TEST_CASE("a file is created, written, synced, examined, renamed and removed") {
  const Folder folder;
  bh::Runtime rt(io_config(each_backend()));
  bh::IoPool& io = rt.io();
  rt.run([&]() -> bh::Task<> {
    co_await io.make_directory(folder / "d");
    bh::File file = co_await io.open(folder / "d/a", {.exclusive = true, .permissions = 0600});
    CHECK(file.type() == bh::FileType::regular);
    CHECK((fcntl(file.fd(), F_GETFL) & O_NONBLOCK) == 0);
    co_await file.write("world!!", 6);
    co_await file.write("hello ", 0);
    co_await file.resize(11);
    co_await file.sync();
    co_await file.sync_data();
    const bh::FileStatus status = co_await file.stat();
    CHECK(status.size == 11);
    CHECK(status.permissions == 0600);
    co_await file.close();
    CHECK(!file);
    co_await file.close();

    co_await io.rename(folder / "d/a", folder / "b");
    const bh::FileStatus moved = co_await io.stat(folder / "b");
    CHECK(moved.inode == status.inode);
    CHECK(moved.modified == status.modified);
    file = co_await io.open(folder / "b", {.append = true});
    co_await file.write(".", 0);
    CHECK(contents_of(folder / "b") == "hello world.");
    file = co_await io.open(folder / "b", {.truncate = true});
    CHECK(contents_of(folder / "b").empty());
    co_await io.unlink(folder / "b");
    co_await io.remove_directory(folder / "d");
  });
  CHECK(std::filesystem::is_empty(folder.path()));
  io.wait_idle();
  check_balanced(io.stats());
  CHECK(io.stats().bytes_written == 14);
}

TEST_CASE("an IO error names the operation and the path") {
  const Folder folder;
  const std::string path = folder.file("a", "text");
  bh::Runtime rt(io_config(each_backend()));
  bh::IoPool& io = rt.io();

  const bh::IoError missing = error_of(rt, io.open(folder / "no\x1b"));
  CHECK(missing.code() == std::errc::no_such_file_or_directory);
  CHECK(mentions(missing, "open \"" + folder / "no\\x1b\""));
  CHECK(mentions(error_of(rt, io.rename(folder / "x", "y")), "/x\" to \"y\""));
  CHECK(error_of(rt, io.open(path, {.exclusive = true})).code() == std::errc::file_exists);
  CHECK(error_of(rt, io.unlink(path + '\0' + "x")).code() == std::errc::invalid_argument);
  CHECK(error_of(rt, io.stat("")).code() == std::errc::no_such_file_or_directory);
  CHECK(error_of(rt, read_file(io, folder.path())).code() == std::errc::is_a_directory);
  CHECK(mentions(error_of(rt, read_text(io, -1)), "read descriptor -1"));

  const bh::File file = rt.run(io.open(path));
  CHECK(mentions(error_of(rt, file.write("x", 0)), "write \"" + path));
  std::string buffer(4, '\0');
  CHECK(error_of(rt, file.read(bytes_of(buffer), -1)).code() == std::errc::invalid_argument);
  CHECK_THROWS_AS(static_cast<void>(bh::File().sync()), bh::UsageError);
  CHECK_THROWS_AS(rt.run(io.open(path, {.read = false})), bh::UsageError);
  CHECK(contents_of(path) == "text");
}

TEST_CASE("reads are short only at the end of the file") {
  const Folder folder;
  const std::string data = random_bytes((std::size_t{9} << 20) + 123);
  bh::Runtime rt(io_config(each_backend()));
  const bh::File file = rt.run(rt.io().open(folder / "a", {.create = true}));
  rt.run(file.write(data, 0));
  rt.run(file.sync());
  std::mt19937_64 random(seed());
  for (int i = 0; i < 50; ++i) {
    // A partly cached range is where the kernel's own reads come short.
    posix_fadvise(file.fd(), static_cast<off_t>(random() % data.size()), 1 << 20,
                  POSIX_FADV_DONTNEED);
    rt.run(check_read(file, data, random() % data.size(), random() % 500'000));
  }
  rt.run(check_read(file, data, 0, data.size() + 1));
  rt.run(check_read(file, data, data.size() - 1, 100));
  rt.run(check_read(file, data, data.size() + 1, 100));
  rt.run(check_read(file, data, 5, 0));
}

TEST_CASE("O_DIRECT reads up to a ragged end, and explains a misaligned buffer") {
  const Folder folder;
  const std::string data = random_bytes(3 * 4096 + 100);
  const std::string path = folder.file("a", data);
  bh::Runtime rt(io_config(each_backend()));
  if (!folder.supports_direct()) return skip("the temporary folder does not support O_DIRECT");
  const bh::File file = rt.run(rt.io().open(path, {.write = true, .direct = true}));
  bh::AlignedBuffer buffer(std::size_t{8} * 4096, file.alignment());
  REQUIRE(rt.run(file.read(buffer, 0)) == data.size());
  CHECK(std::memcmp(buffer.data(), data.data(), data.size()) == 0);
  rt.run(file.write(buffer.span().first(4096), 4096));
  CHECK((contents_of(path).substr(4096, 4096) == data.substr(0, 4096)));

  const auto odd = rt.cpu().submit(file.read(buffer.span().first(100), 1)).result();
  if (odd) return skip("this file system takes O_DIRECT at any alignment");
  CHECK(odd.message().find("multiples of " + std::to_string(file.alignment())) !=
        std::string::npos);
}

TEST_CASE("a write that fails midway says how many bytes were done") {
  const Folder folder;
  const bh::IoBackend backend = each_backend();
  in_child([&] {
    const rlimit limit{10'000, 10'000};
    REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    bh::Runtime rt(io_config(backend));
    const bh::File file = rt.run(rt.io().open(folder / "a", {.create = true}));
    const std::string data(30'000, 'x');
    const bh::IoError error = error_of(rt, file.write(data, 0));
    CHECK(error.code() == std::errc::file_too_large);
    CHECK(error.bytes_done() == 10'000);
    CHECK(contents_of(folder / "a").size() == 10'000);
    const bh::File full = rt.run(rt.io().open("/dev/full", {.write = true}));
    CHECK(error_of(rt, full.write(data, 0)).code() == std::errc::no_space_on_device);
  });
}

TEST_CASE("opening a FIFO does not wait for its other end") {
  const Folder folder;
  const std::string path = folder / "fifo";
  REQUIRE(mkfifo(path.c_str(), 0600) == 0);
  bh::Runtime rt(io_config(each_backend()));
  bh::IoPool& io = rt.io();
  CHECK(error_of(rt, io.open(path, {.read = false, .create = true})).code() ==
        std::errc::no_such_device_or_address);
  CHECK(error_of(rt, read_file(io, path)).code() == std::errc::invalid_seek);

  const bh::File reader = rt.run(io.open(path));
  CHECK(reader.type() == bh::FileType::fifo);
  auto text = rt.cpu().submit(read_text(io, reader.fd()));
  until([&] { return text.ready() || io.stats().active == 1; });
  const bh::File writer = rt.run(io.open(path, {.read = false, .write = true}));
  rt.run(io.write_all(writer.fd(), "late"));
  CHECK(text.get() == "late");
}

TEST_CASE("10,000 operations pass through depth 8, each once") {
  const Folder folder;
  const std::string data = random_bytes(20'000);
  bh::Runtime rt(io_config(each_backend(), 8));
  const bh::File file = rt.run(rt.io().open(folder.file("a", data)));
  std::vector<bh::Task<>> reads;
  reads.reserve(10'000);
  for (std::size_t i = 0; i < 10'000; ++i) reads.push_back(check_read(file, data, i, 100));
  rt.run(bh::when_all(std::move(reads)));
  CHECK(rt.io().stats().ok == 10'001);
  CHECK(rt.io().stats().bytes_read == 1'000'000);
  check_balanced(rt.io().stats());
}

TEST_CASE("dropped files are closed, and never make an open run out of descriptors") {
  const Folder folder;
  const std::string path = folder.file("a", "text");
  const bh::IoBackend backend = each_backend();
  in_child([&] {
    bh::Config config = io_config(backend);
    config.io[0].threads = 2;
    bh::Runtime rt(config);
    const std::size_t before = open_descriptors();
    const int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    rlimit limit{};
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = static_cast<rlim_t>(lowest_free) + 1;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    rt.run([&]() -> bh::Task<> {
      for (int i = 0; i < 1000; ++i) static_cast<void>(co_await rt.io().open(path));
    });
    {
      const bh::File only = rt.run(rt.io().open(path));
      CHECK(error_of(rt, rt.io().open(path)).code() == std::errc::too_many_files_open);
    }
    rt.io().wait_idle();
    CHECK(open_descriptors() == before);
  });
}

TEST_CASE("a dropped file that fails to close is reported") {
  const Folder folder;
  Errors errors;
  {
    bh::Runtime rt(errors.watch(io_config(each_backend())));
    const bh::File file = rt.run(rt.io().open(folder.file("a")));
    close(file.fd());
  }
  REQUIRE(errors.all().size() == 1);
  CHECK(errors.all()[0].message.starts_with("close \"" + folder / "a"));
}

TEST_CASE("a large directory is listed in batches, each entry once") {
  const Folder folder;
  std::set<std::string> expected;
  for (int i = 0; i < 1500; ++i) {
    folder.file(*expected.insert(std::to_string(i) + std::string(i % 250, 'n')).first);
  }
  bh::Runtime rt(io_config(each_backend()));
  const std::size_t before = open_descriptors();
  rt.run([&]() -> bh::Task<> {
    bh::Directory abandoned = rt.io().list(folder.path());
    static_cast<void>(co_await abandoned.next());
    bh::Directory directory = rt.io().list(folder.path());
    while (const auto entry = co_await directory.next()) {
      CHECK(entry->type == bh::FileType::regular);
      CHECK(expected.erase(entry->name) == 1);
    }
  });
  CHECK(expected.empty());
  rt.io().wait_idle();
  CHECK(rt.io().stats().ok > 10);
  CHECK(open_descriptors() == before);
}

TEST_CASE("a walk follows only roots that are symlinks, and goes on after an error") {
  const Folder folder;
  std::filesystem::create_directories(folder / "top/sub/empty");
  folder.file("top/sub/a");
  std::filesystem::create_symlink("..", folder / "top/sub/loop");
  std::filesystem::create_symlink("top", folder / "link");
  bh::Runtime rt(io_config(each_backend()));
  CHECK(rt.run(rt.io().lstat(folder / "link")).type == bh::FileType::symlink);

  const auto entries = rt.run(walk_all(rt.io(), {folder / "missing", folder / "link/"}));
  REQUIRE(entries.size() == 6);
  CHECK(entries[0].error != nullptr);
  std::map<std::string, bh::FileType> found;
  for (const bh::WalkEntry& entry : std::span(entries).subspan(1)) {
    CHECK(entry.error == nullptr);
    found[entry.path.substr(folder.path().size())] = entry.type;
  }
  using enum bh::FileType;
  CHECK((found == decltype(found){{"/link/", directory},
                                  {"/link/sub", directory},
                                  {"/link/sub/a", regular},
                                  {"/link/sub/empty", directory},
                                  {"/link/sub/loop", symlink}}));

  bh::Walk walk = rt.io().walk({folder / "top/sub/empty", folder / "top/sub/a"});
  CHECK(rt.run(walk.next())->type == directory);
  std::filesystem::remove(folder / "top/sub/empty");
  CHECK(rt.run(walk.next())->error != nullptr);
  CHECK(rt.run(walk.next())->type == regular);
  CHECK(!rt.run(walk.next()));
}

TEST_CASE("a buffer pool lends each buffer to one borrower at a time") {
  CHECK_THROWS_AS(bh::AlignedBuffer(10, 3), bh::UsageError);
  CHECK_THROWS_AS(bh::BufferPool(0, 1), bh::UsageError);
  bh::Runtime rt(workers(2));
  bh::BufferPool pool(3, 100);
  const auto borrow = [&](int id) -> bh::Task<std::byte*> {
    const auto lease = co_await pool.acquire();
    lease.span()[99] = static_cast<std::byte>(id);
    co_await bh::yield();
    CHECK(lease.span()[99] == static_cast<std::byte>(id));
    co_return lease.span().data();
  };
  std::vector<bh::Task<std::byte*>> borrowers;
  borrowers.reserve(200);
  for (int id = 0; id < 200; ++id) borrowers.push_back(borrow(id));
  const std::vector<std::byte*> seen = rt.run(bh::when_all(std::move(borrowers)));
  CHECK(std::set(seen.begin(), seen.end()).size() <= 3);
  CHECK(reinterpret_cast<std::uintptr_t>(seen[0]) % 4096 == 0);
}

TEST_CASE("a close waits for a write that is under way, none of which reaches another file") {
  const Folder folder;
  const std::string data(std::size_t{24} << 20, 'x');
  bh::Runtime rt(io_config(each_backend()));
  for (const bool by_number : {false, true}) {
    const bh::File file = rt.run(rt.io().open(folder / "a", {.create = true, .truncate = true}));
    auto writing =
        rt.cpu().submit(by_number ? rt.io().write_all(file.fd(), data) : file.write(data, 0));
    until([&] { return std::filesystem::file_size(folder / "a") != 0; });
    auto first_close = rt.cpu().submit(file.close());
    until([&] { return !file; });
    rt.run(file.close());
    CHECK(std::filesystem::file_size(folder / "a") == data.size());
    const bh::File other = rt.run(rt.io().open(folder / "other", {.create = true}));
    CHECK(writing.result().ok());
    CHECK(mentions(error_of<bh::Cancelled>(rt, file.write("x", 0)), "the file was closed"));
    CHECK(contents_of(folder / "other").empty());
  }
}

TEST_CASE("closing or dropping a file cancels what waits on it, and what comes later") {
  const Folder folder;
  REQUIRE(mkfifo((folder / "fifo").c_str(), 0600) == 0);
  bh::Runtime rt(io_config(each_backend()));
  const std::size_t before = open_descriptors();
  for (const bool drops : {false, true}) {
    bh::File file = rt.run(rt.io().open(folder / "fifo", {.write = true}));
    auto reading = rt.cpu().submit(read_text(rt.io(), file.fd()));
    until_active(rt.io(), 1);
    auto later = file.stat();
    if (drops) {
      file = {};
    } else {
      rt.run(file.close());
      CHECK(open_descriptors() == before);
    }
    CHECK_THROWS_AS(reading.get(), bh::Cancelled);
    CHECK(mentions(error_of<bh::Cancelled>(rt, std::move(later)), "the file was closed"));
    rt.io().wait_idle();
    CHECK(open_descriptors() == before);
  }
}

TEST_CASE("appended records stay whole, through a File and through its number") {
  const Folder folder;
  bh::Runtime rt(io_config(each_backend()));
  for (const std::size_t size : {std::size_t{5000}, std::size_t{5} << 20}) {
    const std::string path = folder / std::to_string(size);
    const auto add = [&](char letter, bool by_number) -> bh::Task<> {
      const bh::File log = co_await rt.io().open(path, {.append = true, .create = true});
      const std::string record(size, letter);
      for (int i = 0; i < 2; ++i) {
        auto write = by_number ? rt.io().write_all(log.fd(), record) : log.write(record, 0);
        co_await write;
      }
    };
    rt.run(bh::when_all(add('a', false), add('b', false), add('c', true), add('d', true)));
    const std::string log = contents_of(path);
    REQUIRE(log.size() == 8 * size);
    for (std::size_t at = 0; at < log.size(); at += size) {
      CHECK(log.find_first_not_of(log[at], at) >= at + size);
    }
  }
}

TEST_CASE("an open of a leased file heeds a stop, and succeeds once the lease is given up") {
  const Folder folder;
  const std::string path = folder.file("a", "text");
  const bh::IoBackend backend = each_backend();
  const int holder = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  REQUIRE(fcntl(holder, F_SETSIG, SIGWINCH) == 0);  // One that is ignored.
  if (fcntl(holder, F_SETLEASE, F_WRLCK) != 0) {
    close(holder);
    return skip("the temporary folder has no leases");
  }
  bh::Runtime rt(io_config(backend));
  auto stopped = rt.cpu().submit(rt.io().open(path));
  until([&] { return fcntl(holder, F_GETLEASE) != F_WRLCK; });
  auto patient = rt.cpu().submit(read_file(rt.io(), path));
  stopped.cancel();
  CHECK(stopped.result().status() == bh::Status::cancelled);
  CHECK(!patient.ready());
  close(holder);
  CHECK(patient.get() == "text");
}

TEST_CASE("a file that is opened again and again is each time what its name then stands for") {
  const Folder folder;
  bh::Runtime rt(io_config(each_backend()));
  const std::string path = folder.file("a", "text");
  std::filesystem::create_symlink("a", folder / "link");
  for (int i = 0; i < 3; ++i) {
    CHECK(rt.run(read_file(rt.io(), folder / "link")) == "text");
    const bh::File file = rt.run(rt.io().open(path));
    CHECK(fcntl(file.fd(), F_GETFD) == FD_CLOEXEC);
    CHECK((fcntl(file.fd(), F_GETFL) & (O_NONBLOCK | O_PATH)) == 0);
    CHECK(error_of(rt, rt.io().open(folder / "link", {.follow_symlink = false})).code() ==
          std::errc::too_many_symbolic_link_levels);
  }
  std::filesystem::remove(path);
  CHECK(error_of(rt, rt.io().open(path)).code() == std::errc::no_such_file_or_directory);
  REQUIRE(mkfifo(path.c_str(), 0600) == 0);
  CHECK(rt.run(rt.io().open(path)).type() == bh::FileType::fifo);
}
