// Prints the SHA-256 of every regular file under the given paths, for `sha256sum -c` to check.
// The IO pool reads, the workers hash, and the lines come out in the order of the walk.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bulkhead/bulkhead.hpp>
#include <iostream>
#include <string>
#include <vector>

#include "report.hpp"
#include "sha256.hpp"

namespace bh = bulkhead;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t chunk_size = 256 << 10;

/// Empty for what is not a regular file.
bh::Task<std::string> sha256_of(bh::IoPool& io, bh::BufferPool& buffers,
                                const bh::WalkEntry& entry) {
  if (entry.error) std::rethrow_exception(entry.error);
  if (entry.type != bh::FileType::regular) co_return "";

  const auto buffer = co_await buffers.acquire();
  std::span chunk = buffer.span().first(chunk_size);
  std::span ahead = buffer.span().last(chunk_size);
  const bh::FileHead head = co_await io.read_head(entry.path, chunk);
  const bh::File& file = head.rest;
  if (file && file.type() != bh::FileType::regular) co_return "";  // Replaced since the walk.

  Sha256 hash;
  std::size_t got = head.size;
  for (std::uint64_t offset = got; got == chunk_size; offset += got) {
    got = std::get<0>(co_await bh::when_all(file.read(ahead, offset), [&] { hash.update(chunk); }));
    std::swap(chunk, ahead);
  }
  hash.update(chunk.first(got));
  co_return hash.finish();
}

/// Enough to keep a disk and the workers busy, within the limits on memory and descriptors.
std::size_t files_at_once(bh::Runtime& rt) {
  const auto workers = static_cast<long>(rt.cpu().config().workers);
  const auto runtimes_own = 4 * static_cast<long>(rt.io().config().threads);
  const long descriptors = (sysconf(_SC_OPEN_MAX) - runtimes_own - 8) / 2;
  return static_cast<std::size_t>(std::clamp(std::min(32 + workers, descriptors), 1L, 96L));
}

bh::Task<> checksum(bh::Runtime& rt, std::vector<std::string> paths, Report& report) {
  struct Outcome {
    std::string path;
    bh::Result<std::string> sum;
  };
  bh::IoPool& io = rt.io();
  bh::BufferPool buffers(files_at_once(rt), 2 * chunk_size);

  // A wide window lets small files go by while a large one holds up the output.
  co_await bh::map_ordered(
      io.walk(std::move(paths)), {.window = 1024},
      [&](bh::WalkEntry entry) -> bh::Task<Outcome> {
        auto sum = co_await bh::as_result(sha256_of(io, buffers, entry));
        co_return Outcome{std::move(entry.path), std::move(sum)};
      },
      [&](Outcome file) -> bh::Task<> {
        if (!file.sum) {
          co_await report.add_failure(file.sum.message());
        } else if (!file.sum.value().empty()) {
          co_await report.add_sum(file.sum.value(), file.path);
        }
      });
  co_await report.flush();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> paths(argv + 1, argv + argc);
  if (paths.empty() || paths[0] == "--help") {
    (paths.empty() ? std::cerr : std::cout)
        << "usage: bulkhead-checksum PATH...\n"
           "Prints the SHA-256 of every regular file under each PATH, as sha256sum does.\n";
    return paths.empty() ? 2 : 0;
  }
  if (fcntl(STDOUT_FILENO, F_GETFD) < 0) throw std::runtime_error("standard output is closed");

  bh::Runtime rt{{.blocking = {}}};
  std::cerr << rt.plan() << '\n';

  Report report(rt.io());
  bh::Future<void> progress;
  if (report.shows_progress()) {
    progress = rt.cpu().every(100ms, [&] { return report.show_progress(); });
  }
  const auto result = rt.cpu().submit(checksum(rt, paths, report)).result();
  rt.shutdown(1min);

  std::cerr << report.erase_progress();
  result.value();  // Throws if the sums could not be written.
  std::cerr << report.totals() << "\ncpu: " << rt.cpu().stats() << "\nio: " << rt.io().stats()
            << '\n';
  return report.any_failed() ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << "bulkhead-checksum: " << error.what() << '\n';
  return 1;
}
