// Heat spreads round a ring of cells. Each pass reads one array and writes another, with so little
// arithmetic that memory sets the pace. The program checks the result against the exact solution,
// and asks the kernel how much of the work ran beside its pages.

#include <sched.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <atomic>
#include <bulkhead/bulkhead.hpp>
#include <chrono>
#include <cmath>
#include <functional>
#include <iomanip>
#include <iostream>
#include <numbers>

namespace bh = bulkhead;

namespace {

using Cells = bh::PartitionedArray<double>;

/// A cosine round the ring, which a pass only scales. It is short enough that a cell which missed
/// a pass shows, and long enough to outlast the passes.
class Wave {
 public:
  Wave(std::size_t cells, std::size_t passes)
      : cells_(cells),
        crests_(std::max<std::size_t>(
            1, cells / static_cast<std::size_t>(4 * std::sqrt(static_cast<double>(passes)) + 4))) {}

  double at(std::size_t cell, std::size_t passes) const {
    const double damping = (1 + std::cos(angle(1))) / 2;
    return std::cos(angle(cell)) * std::pow(damping, static_cast<double>(passes));
  }

 private:
  double angle(std::size_t cell) const {
    const auto turned = static_cast<double>(cell * crests_ % cells_);
    return 2 * std::numbers::pi * turned / static_cast<double>(cells_);
  }

  std::size_t cells_;
  std::size_t crests_;
};

/// Counts cells by the node of their chunk's middle page and the node of the CPU that ran it.
struct Locality {
  void note(const double* first, std::size_t count) {
    unsigned cpu = 0;
    unsigned node = 0;
    const std::optional<int> home = bh::node_of(first + count / 2);
    if (!home || getcpu(&cpu, &node) != 0) return;
    (*home == static_cast<int>(node) ? beside : away) += count;
  }

  std::atomic<std::size_t> beside{0};
  std::atomic<std::size_t> away{0};
};

void diffuse(const Cells& from, Cells& to, Locality& locality) {
  const double* in = from.data();
  double* out = to.data();
  const std::size_t last = from.size() - 1;
  auto blend = [](double left, double own, double right) { return (left + 2 * own + right) / 4; };
  to.for_each_index([&](std::size_t begin, std::size_t end) {
    const std::size_t inner_end = std::min(end, last);
    for (std::size_t i = std::max<std::size_t>(begin, 1); i < inner_end; ++i) {
      out[i] = blend(in[i - 1], in[i], in[i + 1]);
    }
    locality.note(out + begin, end - begin);
  });
  out[0] = blend(in[last], in[0], in[1]);
  out[last] = blend(in[last - 1], in[last], in[0]);
}

int simulate(std::size_t cells, std::size_t passes) {
  bh::Runtime rt({.io = {}, .blocking = {}});
  const Wave wave(cells, passes);
  Cells now(rt.cpu(), cells, [&](std::size_t i) { return wave.at(i, 0); });
  Cells next(rt.cpu(), cells);
  for (const bh::ArrayPart& part : now.parts()) {
    std::cout << "node " << part.node << ": cells " << part.begin << '-' << part.end - 1 << '\n';
  }

  Locality locality;
  const auto start = std::chrono::steady_clock::now();
  rt.run([&] {
    for (std::size_t pass = 0; pass < passes; ++pass) {
      diffuse(now, next, locality);
      std::swap(now, next);
    }
  });
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

  const auto bytes = static_cast<double>(2 * sizeof(double) * cells * passes);
  std::cout << std::fixed << std::setprecision(2) << passes << " passes in " << took.count()
            << " s, " << bytes / took.count() / 1e9 << " GB/s read and written\n";
  if (const std::size_t known = locality.beside + locality.away; known != 0) {
    std::cout << 100 * static_cast<double>(locality.beside) / static_cast<double>(known)
              << "% of the work ran beside its pages\n";
  } else {
    std::cout << "the kernel will not say where the pages are\n";
  }

  auto is_wrong = [&](std::size_t i) { return !(std::abs(now[i] - wave.at(i, passes)) < 1e-9); };
  const std::size_t wrong = now.reduce(std::size_t{0}, is_wrong, std::plus<std::size_t>());
  std::cout << wrong << " cells differ from the exact solution\n";
  return wrong == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  std::size_t cells = std::size_t{1} << 25;
  std::size_t passes = 50;
  CLI::App app("Sweeps a stencil over an array that is partitioned across NUMA nodes.");
  app.option_defaults()->always_capture_default();
  app.add_option("--cells", cells, "Cells, of 16 bytes each")->check(CLI::Range(3LL, 1LL << 32));
  app.add_option("--passes", passes, "Sweeps over all of them")->check(CLI::Range(1, 100'000));
  CLI11_PARSE(app, argc, argv);
  return simulate(cells, passes);
} catch (const std::exception& error) {
  std::cerr << "stencil: " << error.what() << '\n';
  return 1;
}
