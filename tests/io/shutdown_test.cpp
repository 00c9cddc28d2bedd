// Whose operations a shutdown ends, and whose it outlasts.

#include "tests/io/support.hpp"

using namespace test;

namespace {

/// Waits for a text from `fd`, and then writes it to a new file.
bh::Task<> commit_text(bh::IoPool& io, int fd, std::string path) {
  const std::string text = co_await read_text(io, fd);
  const bh::File file = co_await io.open(std::move(path), {.create = true});
  co_await file.write(text, 0);
  co_await file.close();
}

bh::Config on_manual_clock(bh::IoBackend backend) {
  bh::Config config = io_config(backend);
  config.clock = std::make_shared<bh::ManualClock>();
  return config;
}

}  // namespace

TEST_CASE("shielded IO goes on after a shutdown has cancelled all else") {
  const Folder folder;
  const Channel shielded;
  const Channel exposed;
  bh::Runtime rt(on_manual_clock(each_backend()));
  auto commit = rt.cpu().submit(bh::shield(1h, commit_text(rt.io(), shielded.out, folder / "a")));
  auto other = rt.cpu().submit(commit_text(rt.io(), exposed.out, folder / "b"));
  until_active(rt.io(), 2);
  const std::jthread feeder([&] {
    until([&] { return other.ready() && rt.io().state() >= bh::State::cancelling; });
    shielded.put("commit");
  });
  CHECK(!rt.shutdown(0s).drained);
  commit.wait_for(bh::Duration::never());
  CHECK(contents_of(folder / "a") == "commit");
  CHECK(!std::filesystem::exists(folder / "b"));
  CHECK(rt.io().stats().cancelled == 1);
}

TEST_CASE("a job that a shutdown named as stuck may still commit, until its shield times out") {
  const Folder folder;
  const Channel fed;
  const Channel silent;
  const bh::Config config = on_manual_clock(each_backend());
  bh::Runtime rt(config);
  const Link link = rt.run(make_link(rt.io()));
  auto commit = rt.cpu().submit(bh::shield(1h, commit_text(rt.io(), fed.out, folder / "a")));
  auto in_vain = rt.cpu().submit(bh::shield(1h, read_text(rt.io(), silent.out)));
  auto relay = rt.cpu().submit(bh::shield(1h, receive_text(link.server)));
  until_active(rt.io(), 3);
  CHECK(!rt.shutdown(0s).stuck.empty());
  CHECK(rt.io().state() == bh::State::stopped);

  fed.put("commit");
  REQUIRE(write(link.client.fd(), "x", 1) == 1);
  until([&] { return commit.ready() && relay.ready(); });
  CHECK(contents_of(folder / "a") == "commit");
  CHECK(rt.io().stats().cancelled == 0);

  config.clock->advance(1h);
  until([&] { return in_vain.ready(); });
  CHECK(rt.io().stats().timed_out == 1);
  rt.cpu().wait_idle();
  rt.io().wait_idle();
}

TEST_CASE("a shutdown cancels and rejects the operations of another runtime's jobs") {
  const Channel silent;
  bh::Runtime rt(on_manual_clock(each_backend()));
  bh::Runtime guest(workers(1));
  auto read = guest.cpu().submit(bh::shield(1h, read_text(rt.io(), silent.out)));
  until_active(rt.io(), 1);
  static_cast<void>(rt.shutdown(0s));
  CHECK_THROWS_AS(read.get(), bh::Cancelled);
  CHECK_THROWS_AS(guest.run(bh::shield(1h, rt.io().stat("/"))), bh::Rejected);
}

TEST_CASE("a shutdown of the IO pool alone cancels and rejects shielded operations") {
  const Channel silent;
  bh::Runtime rt(on_manual_clock(each_backend()));
  auto read = rt.cpu().submit(bh::shield(1h, read_text(rt.io(), silent.out)));
  until_active(rt.io(), 1);
  static_cast<void>(rt.io().shutdown_now());
  CHECK_THROWS_AS(read.get(), bh::Cancelled);
  CHECK_THROWS_AS(rt.run(bh::shield(1h, rt.io().stat("/"))), bh::Rejected);
}
