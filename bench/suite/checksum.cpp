// The bulkhead-checksum program, beside the shell pipeline that it has to beat.

#include <cmath>
#include <fstream>
#include <sstream>

#include "bench/suite/inputs.hpp"
#include "bench/suite/system.hpp"

namespace suite {
namespace {

namespace fs = std::filesystem;

constexpr double memory_limit = 100e6;

/// `count` files, a hundred to a folder.
fs::path tree(const Setup& setup, const std::string& name, std::size_t count,
              std::uint64_t (*size_of)(std::size_t file)) {
  return generated(setup, name + '-' + std::to_string(count), [&](const fs::path& root) {
    for (std::size_t i = 0; i < count; ++i) {
      const fs::path folder = root / std::to_string(i / 2000) / std::to_string(i / 100);
      if (i % 100 == 0) fs::create_directories(folder);
      write_random(folder / std::to_string(i), size_of(i), mix(i));
    }
  });
}

/// 57 kB on average: from 128 B to 256 KiB, evenly on a logarithmic scale, and a few of 23 MB.
std::uint64_t mixed_size(std::size_t file) {
  if (file % 1000 == 999) return 23'000'000;
  return static_cast<std::uint64_t>(std::exp2(7 + static_cast<double>(mix(file) % 1100) / 100));
}

/// Up to 8 KiB.
std::uint64_t small_size(std::size_t file) { return mix(file) % 8192; }

/// Depends on which bytes a listing holds but not on their order, because the pipeline's processes
/// write into the middle of each other's lines. The mark for binary mode counts as a space.
Answer fingerprint(const std::string& listing) {
  Answer sum = 0;
  for (const char byte : listing) sum += mix(static_cast<unsigned char>(byte == '*' ? ' ' : byte));
  return sum;
}

Answer with_openssl(const fs::path& root, const std::string& processes) {
  return fingerprint(output_of(
      {"sh", "-c",
       R"(find "$0" -type f -print0 | xargs -0 -P)" + processes + " -n500 openssl dgst -sha256 -r",
       root}));
}

bool can_run(Row& row, std::string_view helper) {
  if (!fs::exists(row.setup.checksum_program)) {
    row.skip(row.setup.checksum_program.string() + " is not built");
  } else if (!is_installed(helper)) {
    row.skip(std::string(helper) + " is not installed");
  }
  return row.scores.empty();
}

enum class Input : unsigned char { mixed, small, cold };

void speed(Row& row, Input input) {
  if (!can_run(row, "openssl")) return;
  const bool cold = input == Input::cold;
  const auto files = row.setup.pick<std::size_t>(35'000, 2000, 20);
  const fs::path root = input == Input::small ? tree(row.setup, "small", files, small_size)
                                              : tree(row.setup, "tree", files, mixed_size);
  const auto ours = [&](std::size_t) {
    return fingerprint(output_of({row.setup.checksum_program, root}));
  };
  // Both sides use the whole machine. Working out the answer also brings the tree into the cache.
  Contest contest{
      .sides = {{"bulkhead", ours},
                {"openssl", [&](std::size_t) { return with_openssl(root, "$(nproc)"); }}},
      .expected = with_openssl(root, "$(nproc)"),
      .items = static_cast<double>(files),
      .weigh = false};
  if (cold) {
    contest.prepare = [&] {
      for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
        if (entry.is_regular_file()) evict(entry);
      }
    };
  } else {
    contest.sides.push_back({"serial", [&](std::size_t) { return with_openssl(root, "1"); }});
  }
  row.score(row.hold(contest), {"openssl"}, at_least(cold ? 1 : 1.05));
}

/// Scores the program's peak memory on `input`, whose `files` all have the same `digest`.
void weigh(Row& row, const fs::path& input, std::size_t files, std::string_view digest) {
  // A child's peak starts from its parent's, so the small `time` has to be the parent.
  const fs::path report = row.setup.cache / "peak-kibibytes";
  std::istringstream listing(
      output_of({"time", "-f", "%M", "-o", report, row.setup.checksum_program, input}));
  std::size_t lines = 0;
  for (std::string line; std::getline(listing, line); ++lines) {
    require(line.find(digest) <= 1, "wrong checksum: " + line);
  }
  require(lines == files, "the listing has " + std::to_string(lines) + " lines");
  double kibibytes = 0;
  std::ifstream(report) >> kibibytes;
  require(kibibytes > 0, "time reported no peak memory");
  row.score({.unit = Unit::bytes, .ours = 1024 * kibibytes, .target = under(memory_limit)});
}

void one_huge_file(Row& row) {
  if (!can_run(row, "time") || !can_run(row, "openssl")) return;
  const auto size = row.setup.pick<std::uint64_t>(20'000'000'000, 0, 1'000'000);
  const std::string name = "sparse-" + std::to_string(size);
  const fs::path file = generated(row.setup, name, [&](const fs::path& path) {
    write_random(path, 0, 0);
    fs::resize_file(path, size);
  });
  std::string digest;
  std::ifstream(generated(row.setup, name + ".sha256",
                          [&](const fs::path& path) {
                            std::ofstream(path)
                                << output_of({"openssl", "dgst", "-sha256", "-r", file});
                          })) >>
      digest;
  require(digest.size() >= 64, "no reference checksum for " + file.string());
  weigh(row, file, 1, digest.substr(digest.size() - 64));
  evict(file);
}

void many_empty_files(Row& row) {
  if (!can_run(row, "time")) return;
  const auto files = row.setup.pick<std::size_t>(500'000, 0, 200);
  weigh(row, tree(row.setup, "empty", files, [](std::size_t) { return std::uint64_t{0}; }), files,
        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
}

}  // namespace

void add_checksum(Suite& suite) {
  suite.add("checksum/cached", [](Row& row) { speed(row, Input::mixed); });
  suite.add("checksum/small-files", [](Row& row) { speed(row, Input::small); });
  suite.add("checksum/cold", [](Row& row) { speed(row, Input::cold); });
  if (suite.setup.size == Size::quick) return;
  suite.add("checksum/memory/many-files", many_empty_files);
  suite.add("checksum/memory/huge-file", one_huge_file);
}

}  // namespace suite
