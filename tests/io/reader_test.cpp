#include "tests/io/support.hpp"

namespace {

using namespace test;
using Lines = std::vector<std::string>;

bh::Task<Lines> lines_of(bh::Reader& reader) {
  Lines lines;
  while (const auto line = co_await reader.read_line()) lines.emplace_back(*line);
  co_return lines;
}

/// Gives its text in pieces of random sizes, and sometimes a stop instead.
struct Dribble {
  bh::Task<std::size_t> receive(std::span<std::byte> room) {
    if (random() % 8 == 0) throw bh::TimedOut("planted");
    const std::size_t most =
        std::min<std::size_t>(room.size(), 1 + random() % (1U << random() % 15));
    const std::size_t size = rest.copy(reinterpret_cast<char*>(room.data()), most);
    rest.remove_prefix(size);
    co_return size;
  }

  std::string_view rest;
  std::mt19937_64 random{seed()};
};

TEST_CASE("lines and counted bytes come whole, however they arrive and whenever a stop comes") {
  bh::Runtime rt{workers(1)};
  std::mt19937_64 random(seed());
  std::vector<std::pair<bool, std::string>> items;
  std::string all;
  for (int i = 0; i < 400; ++i) {
    const bool is_line = random() % 3 != 0;
    const std::size_t size = random() % 20 == 0 ? 9000 : random() % 30;
    all += items.emplace_back(is_line, is_line ? std::string(size, 'a') : random_bytes(size * 40))
               .second;
    if (is_line) all += random() % 2 == 0 ? "\r\n" : "\n";
  }
  Dribble source{all};
  bh::Reader reader(source, {.max_line = 9000});
  for (const auto& [is_line, expected] : items) {
    std::string got(expected.size(), ' ');
    const auto read = [&, is_line = is_line]() -> bh::Task<> {
      if (is_line) got = (co_await reader.read_line()).value_or("the end");
      if (!is_line) got.resize(co_await reader.read_all(got));
    };
    while (rt.run(bh::as_result(read)).status() == bh::Status::timed_out) continue;
    REQUIRE(got == expected);
  }
  CHECK(reader.buffered().empty());
}

TEST_CASE("a file reads alike with CRLF, a byte-order mark, or no last line's end") {
  const Folder folder;
  bh::Runtime rt{io_config(each_backend())};
  const auto read = [&](const std::string& contents) {
    const bh::File file = rt.run(rt.io().open(folder.file("a", contents)));
    bh::Reader reader(file, {.max_line = 1});
    return rt.run(lines_of(reader));
  };
  for (const char* contents : {"a\n\nz\n", "a\n\nz",
                               "\xef\xbb\xbf"
                               "a\r\n\r\nz\r\n"}) {
    CHECK(read(contents) == Lines{"a", "", "z"});
  }
  CHECK(read("").empty());
  CHECK(read("\xef\xbb\xbf").empty());
  CHECK(read("\xef") == Lines{"\xef"});
}

TEST_CASE("a line past the limit is refused before its end has come, and can still be read") {
  bh::Runtime rt{io_config(each_backend())};
  const Link link = rt.run(make_link(rt.io()));
  bh::Reader reader{link.server, {.max_line = 4}};
  rt.run(link.client.send_all("four\r\nfive!"));
  CHECK(rt.run(reader.read_line()) == "four");
  const bh::IoError error = error_of(rt, reader.read_line());
  CHECK(error.code().value() == EMSGSIZE);
  CHECK(mentions(error, "max_line, 4 bytes"));
  std::string rest(9, ' ');
  rest.resize(rt.run(reader.read_some(rest)));
  CHECK(rest == "five!");
}

TEST_CASE("a reader tells a line that the end has cut from a whole one") {
  bh::Runtime rt{io_config(each_backend())};
  Channel pipe;
  pipe.put("whole\ncut");
  Channel::shut(pipe.in);
  bh::Reader reader(rt.io(), pipe.out);
  CHECK(rt.run(reader.read_line()) == "whole");
  CHECK_FALSE(reader.met_end());
  CHECK(rt.run(reader.read_line()) == "cut");
  CHECK(reader.met_end());
  CHECK_FALSE(rt.run(reader.read_line()).has_value());
}

}  // namespace
