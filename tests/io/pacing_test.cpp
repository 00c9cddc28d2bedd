// When threads spin, lend their CPU and sleep.

#include <linux/io_uring.h>
#include <sys/syscall.h>

#include "io/lending_credit.hpp"
#include "runtime/base/wait_forecast.hpp"
#include "tests/io/support.hpp"

namespace {

using namespace test;

TEST_CASE("a wait is expected to be long only where the rhythm has lately had long ones") {
  bh::detail::WaitForecast forecast;
  const auto request = [&](std::chrono::microseconds gap) {
    CHECK_FALSE(forecast.expects_long());
    forecast.add(0us, 50us);
    const bool expected_long = forecast.expects_long();
    forecast.add(gap, 50us);
    return expected_long;
  };
  for (int i = 0; i < 4; ++i) CHECK_FALSE(request(1ms));
  CHECK(request(1ms));
  CHECK(request(40us));
  forecast.add(1ms, 50us);
  CHECK_FALSE(request(1ms));
}

TEST_CASE("a thread is busy after several short waits in a row, and until a long one") {
  bh::detail::WaitForecast forecast;
  for (int i = 0; i < 7; ++i) {
    CHECK_FALSE(forecast.is_busy());
    forecast.add(20us, 50us);
  }
  CHECK(forecast.is_busy());
  forecast.add(1ms, 50us);
  CHECK_FALSE(forecast.is_busy());
}

TEST_CASE("short loans of a CPU go on, and a long one stops them for thousands of chances") {
  bh::detail::LendingCredit credit;
  for (int i = 0; i < 10'000; ++i) {
    REQUIRE(credit.allows_loan());
    credit.add_loan(i % 100 == 99 ? 500us : 10us);
  }
  credit.add_loan(1s);
  int refused = 0;
  while (!credit.allows_loan()) ++refused;
  CHECK(refused == 4000);
}

TEST_CASE("callers that are resumed together do not wait for each other on one lent CPU") {
  bh::Runtime rt{io_config(each_backend())};
  const std::array links{rt.run(make_link(rt.io())), rt.run(make_link(rt.io()))};
  for (int round = 0; round < 20; ++round) {
    std::latch both(2);
    const auto meet = [&](const Link& link) -> bh::Task<> {
      co_await receive_text(link.server);
      both.arrive_and_wait();
    };
    auto met = bh::all(rt.cpu().submit(meet(links[0])), rt.cpu().submit(meet(links[1])));
    until_active(rt.io(), 2);
    for (const Link& link : links) CHECK(write(link.client.fd(), "x", 1) == 1);
    CHECK(met.result().status() == bh::Status::ok);
  }
}

/// The flags that the kernel shares with the process's only ring.
unsigned& ring_flags() {
  io_uring_params layout{};
  close(static_cast<int>(syscall(SYS_io_uring_setup, 1, &layout)));
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.ends_with("[io_uring]") && line.find(" rw-s 00000000 ") != std::string::npos) {
      return *reinterpret_cast<unsigned*>(std::stoull(line, nullptr, 16) + layout.sq_off.flags);
    }
  }
  throw std::logic_error("no ring is mapped");
}

TEST_CASE("an IO thread does not spin on a flag that the kernel has left up") {
  if (!has_io_uring()) return skip("io_uring is denied here");
  const Folder folder;
  bh::Runtime rt{io_config(bh::IoBackend::io_uring)};
  const std::atomic_ref flags(ring_flags());
  flags |= IORING_SQ_TASKRUN;
  rt.run(rt.io().list(folder.path()).next());  // It wakes the thread, and gives the ring no work.
  until([&] { return (flags & IORING_SQ_TASKRUN) == 0; });
  CHECK(rt.io().stats().failed == 0);
}

}  // namespace
