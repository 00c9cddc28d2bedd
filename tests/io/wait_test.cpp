// Descriptors that come from other code, or go to it.

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "tests/io/support.hpp"
#include "tests/support/seccomp.hpp"

namespace {

using namespace test;
using bh::Ready;

TEST_CASE("a wait gives the part that is ready, to every waiter, and takes no byte") {
  bh::Runtime rt{io_config(each_backend())};
  bh::IoPool& io = rt.io();
  Channel link(Channel::socket);
  CHECK(rt.run(io.wait(link.out, Ready::read | Ready::write)) == Ready::write);
  auto readers = bh::all(rt.cpu().submit(io.wait(link.out, Ready::read)),
                         rt.cpu().submit(io.wait(link.out, Ready::read)));
  until_active(io, 2);
  CHECK(rt.run(io.wait(link.out, Ready::write)) == Ready::write);
  CHECK_FALSE(readers.ready());
  link.put("x");
  CHECK(readers.get() == std::tuple(Ready::read, Ready::read));
  CHECK(rt.run(io.wait(link.out, Ready::read | Ready::write)) == (Ready::read | Ready::write));
  CHECK(link.rest() == "x");
}

TEST_CASE("a wait ends at a hang-up, at once for a file, and with an error for no descriptor") {
  const Folder folder;
  bh::Runtime rt{io_config(each_backend())};
  Channel pipe;
  auto waiting = rt.cpu().submit(rt.io().wait(pipe.out, Ready::read));
  until_active(rt.io(), 1);
  Channel::shut(pipe.in);
  CHECK(waiting.get() == Ready::read);
  const bh::File file = rt.run(rt.io().open(folder.file("a")));
  CHECK(rt.run(rt.io().wait(file.fd(), Ready::read)) == Ready::read);
  CHECK(error_of(rt, rt.io().wait(-1, Ready::read)).code().value() == EBADF);
  CHECK_THROWS_AS(static_cast<void>(rt.io().wait(0, Ready::none)), bh::UsageError);
}

TEST_CASE("a wait survives a reconfigure, and a cancel or its socket's close ends it") {
  bh::Runtime rt{io_config(each_backend())};
  const Link link = rt.run(make_link(rt.io()));
  auto cancelled = rt.cpu().submit(rt.io().wait(link.client.fd(), Ready::read));
  auto closed = rt.cpu().submit(link.client.wait(Ready::read));
  auto served = rt.cpu().submit(link.server.wait(Ready::read));
  until_active(rt.io(), 3);
  rt.io().reconfigure(rt.io().config());
  cancelled.cancel();
  CHECK(cancelled.result().status() == bh::Status::cancelled);
  link.client.close();
  CHECK_THROWS_AS(closed.get(), bh::Cancelled);
  CHECK(served.get() == Ready::read);
}

TEST_CASE("a listener and a connection pass from one runtime to the next with what waits in them") {
  const bh::Config config = io_config(each_backend());
  bh::Runtime rt{config};
  int listening = -1;
  int connected = -1;
  bh::Socket first;
  bh::Socket second;
  {
    bh::Runtime old{config};
    const bh::Listener listener = old.run(old.io().listen(any_port()));
    first = rt.run(rt.io().connect(listener.local_address()));
    const bh::Socket accepted = old.run(listener.accept());
    second = rt.run(rt.io().connect(listener.local_address()));
    const int number = listener.fd();
    listening = listener.release();
    CHECK(listening == number);
    CHECK_THROWS_AS(static_cast<void>(listener.release()), bh::IoError);

    auto pending = old.cpu().submit(receive_text(accepted));
    until_active(old.io(), 1);
    connected = accepted.release();
    CHECK_THROWS_AS(pending.get(), bh::Cancelled);
  }
  rt.run(first.send_all("kept"));
  const bh::Socket adopted = rt.io().adopt(connected);
  CHECK(rt.run(receive_text(adopted)) == "kept");
  CHECK(adopted.peer_address() == first.local_address());
  CHECK(rt.run(rt.io().adopt_listener(listening).accept()).peer_address() ==
        second.local_address());
}

TEST_CASE("a runtime does not take the number of a standard stream that is closed") {
  const bh::Config config = io_config(each_backend());
  in_child([&] {
    close(STDIN_FILENO);
    bh::Runtime rt{config};
    CHECK(error_of(rt, read_text(rt.io(), STDIN_FILENO)).code().value() == EBADF);
  });
}

TEST_CASE("adopting sets a socket up, and leaves what it refuses as it was") {
  bh::Runtime rt{io_config(each_backend())};
  const Channel pipe;
  CHECK_THROWS_AS(rt.io().adopt(pipe.in), bh::IoError);
  pipe.put("still open");
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  CHECK_THROWS_AS(rt.io().adopt_listener(fd), bh::UsageError);
  CHECK_THROWS_AS(rt.io().adopt_datagram(fd), bh::UsageError);
  CHECK((fcntl(fd, F_GETFL) & O_NONBLOCK) == 0);
  const bh::Socket adopted = rt.io().adopt(fd);
  CHECK((fcntl(fd, F_GETFL) & O_NONBLOCK) != 0);
  CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC);
  CHECK(adopted.option(IPPROTO_TCP, TCP_NODELAY) != 0);
}

}  // namespace
