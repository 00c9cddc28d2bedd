// Random reads of one large file.

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <regex>

#include "bench/suite/inputs.hpp"
#include "bench/suite/system.hpp"
#include "bench/suite/teams.hpp"

// Last, because it defines macros with common names.
#include <liburing.h>
#ifdef SUITE_HAS_LIBUV
#include <uv.h>
#endif

namespace suite {
namespace {

struct alignas(4096) Block {
  std::array<std::uint64_t, 512> words;
};

constexpr std::size_t in_flight = 64;

/// Every side answers with the number of reads that brought the right block.
struct Reads {
  std::string path;
  std::size_t blocks;
  std::size_t count;
  bool direct;

  std::uint64_t offset(std::size_t read) const { return mix(read) % blocks * sizeof(Block); }
  bool is_right(std::size_t read, const Block& block, std::int64_t got) const {
    return got == sizeof(Block) && block.words.front() == mix(offset(read) / 8);
  }
  OwnedFd open() const { return open_file(path, direct ? O_DIRECT : 0); }
};

bh::Task<Answer> read_in_turn(const Reads& reads, const bh::File& file, Block& block,
                              std::size_t first, std::size_t step) {
  Answer right = 0;
  for (std::size_t i = first; i < reads.count; i += step) {
    const std::size_t got =
        co_await file.read(std::as_writable_bytes(std::span(block.words)), reads.offset(i));
    right += reads.is_right(i, block, static_cast<std::int64_t>(got));
  }
  co_return right;
}

bh::Task<Answer> with_bulkhead(const Reads& reads, bh::IoPool& io, std::size_t lanes) {
  const bh::File file = co_await io.open(reads.path, {.direct = reads.direct});
  std::vector<Block> blocks(lanes);
  std::vector<bh::Task<Answer>> readers;
  readers.reserve(lanes);
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    readers.push_back(read_in_turn(reads, file, blocks[lane], lane, lanes));
  }
  const std::vector<Answer> answers = co_await bh::when_all(std::move(readers));
  co_return std::accumulate(answers.begin(), answers.end(), Answer{0});
}

/// With the flags for a ring that one thread owns, where the kernel knows them.
bool set_up(io_uring& ring) {
  constexpr unsigned one_thread = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
  return io_uring_queue_init(in_flight, &ring, one_thread) == 0 ||
         io_uring_queue_init(in_flight, &ring, 0) == 0;
}

bool has_io_uring() {
  io_uring ring{};
  if (!set_up(ring)) return false;
  io_uring_queue_exit(&ring);
  return true;
}

Answer with_liburing(const Reads& reads) {
  const OwnedFd file = reads.open();
  std::vector<Block> blocks(in_flight);
  io_uring ring{};
  require(set_up(ring), "cannot set up a ring");
  const std::unique_ptr<io_uring, decltype(&io_uring_queue_exit)> owner(&ring, io_uring_queue_exit);
  const auto start = [&](std::size_t read) {
    if (read >= reads.count) return;
    io_uring_sqe* request = io_uring_get_sqe(&ring);
    io_uring_prep_read(request, file.get(), &blocks[read % in_flight], sizeof(Block),
                       reads.offset(read));
    io_uring_sqe_set_data64(request, read);
  };

  for (std::size_t read = 0; read < in_flight; ++read) start(read);
  Answer right = 0;
  for (std::size_t done = 0; done < reads.count;) {
    const int submitted = io_uring_submit_and_wait(&ring, 1);
    if (submitted < 0 && submitted != -EINTR) require(false, "the ring refused a batch");
    std::array<io_uring_cqe*, in_flight> completions;
    const unsigned count = io_uring_peek_batch_cqe(&ring, completions.data(), in_flight);
    for (const io_uring_cqe* completion : std::span(completions).first(count)) {
      const std::size_t read = completion->user_data;
      right += reads.is_right(read, blocks[read % in_flight], completion->res);
      start(read + in_flight);
    }
    io_uring_cq_advance(&ring, count);
    done += count;
  }
  return right;
}

#ifdef SUITE_HAS_LIBUV
struct UvReader {
  void start() {
    if (read >= reads->count) return;
    const uv_buf_t buffer = uv_buf_init(reinterpret_cast<char*>(block), sizeof(Block));
    request.data = this;
    // A read that cannot start shows as a wrong answer.
    uv_fs_read(uv_default_loop(), &request, fd, &buffer, 1,
               static_cast<std::int64_t>(reads->offset(read)), on_read);
  }

  static void on_read(uv_fs_t* request) {
    UvReader& self = *static_cast<UvReader*>(request->data);
    self.right += self.reads->is_right(self.read, *self.block, request->result);
    uv_fs_req_cleanup(request);
    self.read += in_flight;
    self.start();
  }

  const Reads* reads;
  int fd;
  Block* block;
  std::size_t read;
  Answer right = 0;
  uv_fs_t request{};
};

Answer with_libuv(const Reads& reads) {
  const OwnedFd file = reads.open();
  std::vector<Block> blocks(in_flight);
  std::vector<UvReader> readers(in_flight);
  for (std::size_t lane = 0; lane < in_flight; ++lane) {
    readers[lane] = {&reads, file.get(), &blocks[lane], lane};
    readers[lane].start();
  }
  uv_run(uv_default_loop(), UV_RUN_DEFAULT);
  return Serial::sum(in_flight, [&](std::size_t lane) { return readers[lane].right; });
}
#endif

/// fio picks its own offsets and does not look at the data. Its time leaves out its start-up.
Side fio_side(const Reads& reads) {
  const auto took = std::make_shared<std::chrono::milliseconds>();
  const auto run = [&reads, took](std::size_t) {
    const nlohmann::json report = nlohmann::json::parse(output_of(
        {"fio", "--name=reads", "--readonly", "--rw=randread", "--ioengine=io_uring",
         "--filename=" + std::regex_replace(reads.path, std::regex(":"), "\\:"),
         "--bs=" + std::to_string(sizeof(Block)), "--iodepth=" + std::to_string(in_flight),
         "--io_size=" + std::to_string(reads.count * sizeof(Block)),
         reads.direct ? "--direct=1" : "--direct=0", "--invalidate=0", "--norandommap",
         "--gtod_reduce=1", "--output-format=json"}));
    const nlohmann::json& read = report.at("jobs").at(0).at("read");
    *took = std::max(1ms, std::chrono::milliseconds(read.at("runtime").get<int>()));
    return read.at("io_bytes").get<Answer>() / sizeof(Block);
  };
  return {"fio", run, [took] { return *took; }};
}

Reads prepare_reads(const Setup& setup, std::size_t count, bool direct) {
  const auto mebibytes = setup.pick<std::uint64_t>(1024, 128, 1);
  const std::uint64_t size = mebibytes << 20;
  const std::string path = generated(setup, "blocks-" + std::to_string(mebibytes) + "MiB",
                                     [&](const auto& partial) { write_random(partial, size, 0); });
  if (!direct) std::ifstream(path).ignore(std::numeric_limits<std::streamsize>::max());
  return {path, size / sizeof(Block), count, direct};
}

bool allows_direct(const Reads& reads) {
  const int fd = open(reads.path.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC);
  return fd >= 0 ? close(fd) == 0 : errno != EINVAL;
}

void random_reads(Row& row, bool direct) {
  const auto count = row.setup.pick<std::size_t>(250'000, 30'000, 200) / (direct ? 2 : 1);
  const Reads reads = prepare_reads(row.setup, count, direct);
  if (direct && !allows_direct(reads)) return row.skip("the cache's file system has no O_DIRECT");

  Contest contest{.sides = {}, .expected = count, .items = static_cast<double>(count)};
  add_side<Bulkhead>(contest.sides, two_workers, [&](Bulkhead& team, std::size_t) {
    return team.cpu.run(with_bulkhead(reads, team.runtime.io(), in_flight));
  });
  if (has_io_uring()) {
    contest.sides.push_back({"liburing", [&](std::size_t) { return with_liburing(reads); }});
    if (is_installed("fio")) contest.sides.push_back(fio_side(reads));
  }
#ifdef SUITE_HAS_LIBUV
  contest.sides.push_back({"libuv", [&](std::size_t) { return with_libuv(reads); }});
#endif
  const Standings standings = row.hold(contest);
  row.score(standings, {"liburing"}, at_least(0.95), "liburing");
  row.score(standings, {"fio"}, at_least(0.9), "fio");
  row.score(standings, {"libuv"}, at_least(1), "libuv");
}

void hand_off(Row& row) {
  const auto repeats = row.setup.pick<std::size_t>(5000, 1000, 10);
  Reads reads = prepare_reads(row.setup, repeats, false);
  reads.blocks = 1;
  Contest contest{.sides = {}, .expected = repeats, .repeats = repeats, .weigh = false};
  add_side<Bulkhead>(contest.sides, 1, [&](Bulkhead& team, std::size_t) {
    return team.cpu.run(with_bulkhead(reads, team.runtime.io(), 1));
  });
  score_cycles(row, row.hold(contest), "to the IO pool and back, for one cached block");
}

}  // namespace

void add_reads(Suite& suite) {
  suite.add("cost/io-hand-off", hand_off);
  suite.add("read/cached", [](Row& row) { random_reads(row, false); });
  suite.add("read/direct", [](Row& row) { random_reads(row, true); });
}

}  // namespace suite
