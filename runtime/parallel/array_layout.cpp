// How a PartitionedArray is divided among nodes, and how its loops follow that division.

#include "bulkhead/detail/parallel/array_layout.hpp"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <map>
#include <numeric>
#include <tuple>

#include "bulkhead/parallel.hpp"
#include "bulkhead/pool.hpp"
#include "bulkhead/this_task.hpp"
#include "runtime/pools/pool_core.hpp"
#include "runtime/topology/layout.hpp"
#include "runtime/topology/pages.hpp"

namespace bulkhead::detail {
namespace {

// Enough chunks to even out the workers, and short enough ones to notice a stop.
constexpr std::size_t chunks_per_worker = 16;
constexpr std::size_t longest_chunk = std::size_t{1} << 16;

// A node that is behind by less than this may only have been slow to wake.
constexpr std::chrono::microseconds patience{100};

/// `amount * part / whole`, without the overflow.
std::size_t fraction(std::size_t amount, std::size_t part, std::size_t whole) noexcept {
  return amount / whole * part + amount % whole * part / whole;
}

}  // namespace

/// One pass. Every worker joins it through a fork that carries no work, and takes chunks of the
/// part on its own node, so it does not matter who steals which fork.
///
/// Invariant: only a caller that lowers `unclaimed` from above zero takes a chunk, so the two ends
/// of a part never cross. The chunks' data is ordered by the forks, and these counts order nothing.
class ArrayLayout::Sweep {
 public:
  Sweep(const ArrayLayout& layout, Call call, void* visit)
      : layout_(layout), call_(call), visit_(visit), cursors_(layout.shares_.size()) {
    for (std::size_t part = 0; part < cursors_.size(); ++part) {
      const Share& share = layout.shares_[part];
      cursors_[part].unclaimed.store(static_cast<std::ptrdiff_t>(share.chunk_count), relaxed);
      cursors_[part].front.store(share.first_chunk, relaxed);
      cursors_[part].back.store(share.first_chunk + share.chunk_count - 1, relaxed);
    }
  }

  void run() {
    parallel_for(0U, pool_size(), [this](std::size_t) {
      try {
        take_part();
      } catch (...) {
        for (Cursor& cursor : cursors_) cursor.unclaimed.store(0, relaxed);
        throw;
      }
    });
  }

 private:
  struct alignas(cache_line) Cursor {
    bool has_work() const noexcept { return unclaimed.load(relaxed) > 0; }
    bool claim() noexcept { return has_work() && unclaimed.fetch_sub(1, relaxed) > 0; }

    std::atomic<std::ptrdiff_t> unclaimed{0};
    std::atomic<std::size_t> front{0};  // For the node's own workers.
    std::atomic<std::size_t> back{0};   // For helpers, who thus take the same chunks on each pass.
  };

  void take_part() {
    const auto& parts = layout_.parts_;
    const auto found = std::ranges::find(parts, this_task::node(), &ArrayPart::node);
    const auto own = static_cast<std::size_t>(found != parts.end() ? found - parts.begin() : 0);
    if (found != parts.end()) {
      while (cursors_[own].claim()) run_chunk(cursors_[own].front.fetch_add(1, relaxed));
    }
    if (!others_stay_behind()) return;
    for (const std::size_t other : layout_.shares_[own].nearest) {
      while (cursors_[other].claim()) run_chunk(cursors_[other].back.fetch_sub(1, relaxed));
    }
  }

  bool others_stay_behind() const noexcept {
    const TimePoint until = std::chrono::steady_clock::now() + patience;
    while (std::ranges::any_of(cursors_, &Cursor::has_work)) {
      if (std::chrono::steady_clock::now() >= until) return true;
      sched_yield();
    }
    return false;
  }

  void run_chunk(std::size_t number) const {
    this_task::throw_if_stopped();
    call_(visit_, layout_.chunks_[number]);
  }

  const ArrayLayout& layout_;
  Call call_;
  void* visit_;
  std::vector<Cursor> cursors_;
};

ArrayLayout ArrayLayout::take() noexcept { return std::exchange(*this, {}); }

std::span<const ArrayPart> ArrayLayout::parts() const noexcept { return parts_; }

std::span<const ArrayLayout::Chunk> ArrayLayout::chunks() const noexcept { return chunks_; }

ArrayLayout::ArrayLayout(CpuPool& pool, std::size_t size, std::size_t element_size) : pool_(&pool) {
  if (size > std::numeric_limits<std::ptrdiff_t>::max() / element_size) {
    throw std::bad_array_new_length();
  }
  if (size == 0) return;
  pages_ = {map_pages(size * element_size), Unmap{size * element_size}};

  const Plan plan = Access::managed(pool).settings().plan();
  const std::vector<ThreadPlan>& threads = plan.pool(pool.name()).threads;
  std::map<int, std::size_t> workers_by_node;
  for (const ThreadPlan& thread : threads) ++workers_by_node[thread.node];
  for (std::size_t so_far = 0; const auto& [node, workers] : workers_by_node) {
    so_far += workers;
    add_part(node, fraction(size, so_far, threads.size()), workers);
  }

  const std::size_t count = parts_.size();
  for (std::size_t from = 0; from < count; ++from) {
    std::vector<std::size_t>& nearest = shares_[from].nearest;
    nearest.resize(count);
    std::iota(nearest.begin(), nearest.end(), 0);
    // Ties go round from the part itself, so that helpers do not all pick the same one.
    std::ranges::sort(nearest, {}, [&](std::size_t to) {
      return std::pair(distance(plan.machine, parts_[from].node, parts_[to].node),
                       (to + count - from) % count);
    });
  }

  if (!plan.machine.is_this_host || plan.machine.nodes.size() < 2) return;
  for (const ArrayPart& part : parts_) {
    // A page that two parts share goes to the first.
    const std::size_t first = divide_up(part.begin * element_size, page_size()) * page_size();
    const std::size_t last = part.end * element_size;
    const int home = nearest_memory(plan.machine, part.node);
    if (home < 0 || first >= last) continue;
    // The plan already tells of a refusal, and the pass that makes the elements touches them first.
    std::ignore = prefer_node(static_cast<std::byte*>(data()) + first, last - first, home);
  }
}

void ArrayLayout::add_part(int node, std::size_t end, std::size_t workers) {
  const std::size_t begin = size();
  const std::size_t length = end - begin;
  if (length == 0) return;
  const std::size_t count =
      std::clamp(workers * chunks_per_worker, divide_up(length, longest_chunk), length);
  parts_.push_back({node, begin, end});
  shares_.push_back({chunks_.size(), count, {}});
  for (std::size_t i = 0; i < count; ++i) {
    chunks_.push_back({chunks_.size(), begin + fraction(length, i, count),
                       begin + fraction(length, i + 1, count)});
  }
}

void ArrayLayout::sweep(Call call, void* visit) const {
  if (chunks_.empty()) return;
  Sweep pass(*this, call, visit);
  const Job* job = current_job();
  if (job != nullptr && job->pool == &Access::job_pool(*pool_)) return pass.run();
  require_may_block("a PartitionedArray of another pool",
                    "co_await bulkhead::on(its_pool, [&] { ... }) around the call");
  pool_->run([&] { pass.run(); });
}

void ArrayLayout::Unmap::operator()(void* pages) const noexcept { unmap_pages(pages, bytes); }

}  // namespace bulkhead::detail
