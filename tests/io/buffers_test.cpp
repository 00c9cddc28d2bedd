// What may be given as bytes: containers of characters, lists of parts, and files.

#include "tests/io/support.hpp"

namespace {

using namespace test;

template <class Buffer>
concept Receivable = requires(bh::Socket socket) { socket.receive(std::declval<Buffer>()); };
static_assert(Receivable<std::span<char>> && Receivable<char (&)[4]> &&
              Receivable<std::vector<unsigned char>&>);
static_assert(!Receivable<std::string> && !Receivable<const std::string&> &&
              !Receivable<std::string_view> && !Receivable<std::vector<int>&>);

template <class Bytes = std::vector<std::byte>>
concept TakesBracedSpans =
    requires(bh::Socket socket, Bytes b, std::vector<std::span<const std::byte>> all) {
      socket.send_vectored({all.begin(), all.end()});
      socket.send_vectored({{b.begin(), b.end()}, {b.data(), 3}, b, {}});
    };
static_assert(TakesBracedSpans<>);

TEST_CASE("arrays, strings and vectors of characters are buffers") {
  bh::Runtime rt{io_config(each_backend())};
  const Link link = rt.run(make_link(rt.io()));
  const std::vector<char> with_zero{'a', '\0'};
  const std::array<std::uint8_t, 2> numbers{1, 2};
  rt.run(link.client.send_all(with_zero));
  rt.run(link.client.send_all(numbers));
  rt.run(link.client.send_all("cd"));
  rt.run(link.client.send_vectored({"e", numbers, std::string_view("f")}));

  char array[2];
  std::vector<std::uint8_t> vector(2);
  std::string text(6, ' ');
  rt.run(link.server.receive_all({array, 2}));
  rt.run(link.server.receive_all(vector));
  rt.run(link.server.receive_all(text));
  CHECK(std::ranges::equal(array, with_zero));
  CHECK(std::ranges::equal(vector, numbers));
  CHECK(text == "cde\1\2f");
}

TEST_CASE("a vectored write equals the write of its parts joined") {
  const Folder folder;
  bh::Runtime rt{io_config(each_backend())};
  std::mt19937_64 random(seed());
  const std::string all = random_bytes(9 << 20);
  for (const bool appends : {false, true}) {
    // More parts than one call takes, empty ones, and one that is longer than a call's share.
    std::vector<std::string_view> parts;
    std::string_view rest = all;
    while (parts.size() < 3000) {
      parts.push_back(rest.substr(0, random() % 4 * random() % 999));
      rest.remove_prefix(parts.back().size());
    }
    parts.push_back(rest);
    const std::string path = folder.file("a", "head");
    const bh::File file = rt.run(rt.io().open(path, {.write = true, .append = appends}));
    rt.run(file.write_vectored(parts, 2));
    rt.run(file.write_vectored({}, 0));
    CHECK(contents_of(path) == (appends ? "head" : "he") + all);
  }
  const bh::File only_read = rt.run(rt.io().open(folder / "a"));
  CHECK(error_of(rt, only_read.write_vectored({"a", "b"}, 0)).code().value() == EBADF);
}

TEST_CASE("read_head gives a file's start, and the file only if there may be more") {
  const Folder folder;
  bh::Runtime rt{io_config(each_backend())};
  const std::string all = random_bytes(5000);
  std::string buffer(4096, ' ');
  const std::size_t descriptors = open_descriptors();
  for (const std::size_t size : {1U, 0U, 100U, 4095U, 4096U, 5000U}) {
    const std::uint64_t read_before = rt.io().stats().bytes_read;
    const bh::FileHead head =
        rt.run(rt.io().read_head(folder.file("a", all.substr(0, size)), buffer));
    CHECK(buffer.substr(0, head.size) == all.substr(0, std::min(size, buffer.size())));
    CHECK(bool(head.rest) == (size >= buffer.size()));
    CHECK(rt.io().stats().bytes_read - read_before == head.size);
  }
  // Its size is given as 0.
  CHECK(
      buffer.substr(0, rt.run(rt.io().read_head("/proc/self/status", buffer)).size).find("Pid:") !=
      std::string::npos);
  CHECK(error_of(rt, rt.io().read_head(folder / "none", buffer)).code().value() == ENOENT);
  until([&] { return open_descriptors() == descriptors; });
}

TEST_CASE("send_file sends a range, is short at the end, and says where a stop left it") {
  const Folder folder;
  bh::Runtime rt{io_config(each_backend())};
  const std::string all = random_bytes(6 << 20);
  const bh::File file = rt.run(rt.io().open(folder.file("a", all)));
  const Link link =
      rt.run(make_link(rt.io(), any_port(), {.send_buffer = 65536, .receive_buffer = 65536}));

  auto sending = rt.cpu().submit(link.client.send_file(file, 7, all.size()));
  rt.run(link.server.wait(bh::Ready::read));
  sending.cancel();
  const std::size_t sent = error_of<bh::Cancelled>(rt, std::move(sending)).bytes_done();
  std::string got(all.size() - 7, ' ');
  const auto counts = rt.run(bh::when_all(link.client.send_file(file, 7 + sent, all.size()),
                                          link.server.receive_all(got)));
  CHECK(std::get<0>(counts) == got.size() - sent);
  CHECK(got == all.substr(7));

  link.server.close();
  const int error = error_of(rt, link.client.send_file(file, 0, all.size())).code().value();
  CHECK((error == EPIPE || error == ECONNRESET));
  rt.run(file.close());
  CHECK(mentions(error_of<bh::Cancelled>(rt, link.client.send_file(file, 0, 1)), "closed"));
}

}  // namespace
