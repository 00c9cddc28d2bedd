// Integrates 4 / (1 + x²) from 0 to 1, with one process for each host or socket:
//
//   mpirun --map-by ppr:1:socket --bind-to socket mpi-reduce
//   mpirun --map-by ppr:1:node --bind-to none mpi-reduce
//
// A runtime sizes itself from the binding that its process was given, and stays inside it.

// MPI's C interface is enough.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <bulkhead/bulkhead.hpp>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>

namespace bh = bulkhead;

namespace {

constexpr long steps = 20'000'000;

bh::Task<double> integrate(bh::BlockingPool& messages, int rank, int ranks) {
  const auto slice = [](long i) {
    const double x = (static_cast<double>(i) + 0.5) / steps;
    return 4 / (1 + x * x) / steps;
  };
  double sum = bh::parallel_reduce(bh::deterministic, steps * rank / ranks,
                                   steps * (rank + 1) / ranks, 0.0, slice, std::plus());
  // A collective blocks until the slowest rank joins it, which a worker must never do.
  co_await bh::on(
      messages, [&] { MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); });
  co_return sum;
}

/// As the kernel has it.
void print_threads(int rank) {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(thread.path() / "status");
    std::string name, cpus;
    for (std::string word; status >> word;) {
      if (word == "Name:") status >> name;
      if (word == "Cpus_allowed_list:") status >> cpus;
    }
    if (!cpus.empty())
      std::printf("rank %d: %s may use CPUs %s\n", rank, name.c_str(), cpus.c_str());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  int support = 0, rank = 0, ranks = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &support);
  if (support < MPI_THREAD_SERIALIZED) throw std::runtime_error("this MPI does not allow threads");
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  {
    // With one thread in the pool, calls to MPI never overlap.
    bh::Runtime rt{{.blocking = {{.name = "mpi", .min_threads = 1, .max_threads = 1}}}};
    const double pi = rt.run(integrate(rt.blocking("mpi"), rank, ranks));
    print_threads(rank);
    std::printf("rank %d: pi is %.10f\n", rank, pi);
  }
  MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "mpi-reduce: %s\n", error.what());
  MPI_Abort(MPI_COMM_WORLD, 1);  // The other ranks would wait for this one for ever.
}
