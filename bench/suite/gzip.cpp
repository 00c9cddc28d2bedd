// The bulkhead-gzip program beside pigz, at the same level and with as many threads.

#include <fstream>

#include "bench/suite/inputs.hpp"
#include "bench/suite/system.hpp"

namespace suite {
namespace {

/// Made-up words, a few common and many rare, which compress about as well as prose.
void write_words(const std::filesystem::path& path, std::size_t size) {
  std::string text;
  for (std::uint64_t i = 0; text.size() < size; ++i) {
    const std::uint64_t random = mix(i);
    std::uint64_t letters = mix((random >> 32) % (std::uint64_t{2} << random % 14));
    for (std::uint64_t length = 2 + (letters >> 61); length != 0; --length, letters /= 26) {
      text += static_cast<char>('a' + letters % 26);
    }
    text += i % 12 == 11 ? '\n' : ' ';
  }
  checked((std::ofstream(path) << text).flush() ? 0 : -1, "write " + path.string());
}

void compress_text(Row& row) {
  const std::filesystem::path& program = row.setup.gzip_program;
  if (!exists(program)) return row.skip(program.string() + " is not built");
  if (!is_installed("pigz")) return row.skip("pigz is not installed");

  const auto size = row.setup.pick<std::size_t>(100'000'000, 10'000'000, 600'000);
  const std::filesystem::path input = generated(row.setup, "words-" + std::to_string(size),
                                                [&](const auto& path) { write_words(path, size); });
  std::string output;
  const auto side = [&](const std::string& name, const std::string& command) {
    return Side{name, [&, command](std::size_t) {
                  output =
                      output_of({command, "-6", "-p", std::to_string(two_workers), "-c", input});
                  return Answer{0};
                }};
  };
  const std::filesystem::path packed = row.setup.cache / "words.gz";
  const auto unpack = [&] {
    checked((std::ofstream(packed) << output).flush() ? 0 : -1, "write " + packed.string());
    return std::hash<std::string>()(output_of({"gzip", "-dc", packed}));
  };
  row.score(row.hold({.sides = {side("bulkhead", program), side("pigz", "pigz")},
                      .inspect = unpack,
                      .expected = std::hash<std::string>()(output_of({"cat", input})),
                      .items = static_cast<double>(size),
                      .weigh = false}),
            {"pigz"});
}

}  // namespace

void add_gzip(Suite& suite) { suite.add("gzip/text", compress_text); }

}  // namespace suite
