#pragma once

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include "tests/stress/support.hpp"

namespace stress {

/// How a step computes its children.
enum class Kind : unsigned char {
  // Plain functions, whose children are plain too.
  leaf,
  join,
  failing_join,
  loop,
  long_loop,
  scope,
  blocking_hop,  ///< A coroutine with a plain child.
  // Coroutines with two or more children.
  sequence,
  when_all,
  all_futures,
  // Coroutines with one.
  pool_hop,
  future,
  strict_future,
  then,
  promise,
  post,
  sleep,
  yield,
  file,
  pipe,
  socket,
  // These try to stop their child, and run it again if they succeed.
  timeout,
  job_deadline,
  cancel,
  race,
  failing_sibling,
  count,
};

/// Whatever its kind, a step's value is a hash of its salt and its children's values, in order.
struct Step {
  Kind kind;
  Value salt;
  std::vector<Step> children;
};

Step random_graph(Random& random);
Value run_serially(const Step& step);

/// The exception that graphs throw on purpose.
struct Planted {};

/// A file whose contents follow from the offset.
class DataFile {
 public:
  static constexpr std::size_t words = 8192;

  DataFile();
  DataFile(const DataFile&) = delete;
  DataFile& operator=(const DataFile&) = delete;
  ~DataFile();

  std::string path() const;

 private:
  std::FILE* file_;
};

/// What the graphs of one round share. It must outlive their jobs.
struct World {
  bh::Runtime& runtime;
  std::string data_path;
  std::vector<int> nodes;  ///< Those that had workers at the start.
  bool is_resizing;
  std::atomic<std::int64_t> posts_not_run{0};
  std::atomic<std::int64_t> live_frames{0};
  std::atomic<std::uint64_t> steps{0};
  std::atomic<std::uint64_t> stops{0};
};

/// Needs compute pools "main" and "side", an IO pool and a blocking pool.
bh::Task<Value> run(World& world, const Step& step);

}  // namespace stress
