#include "runtime/observation/wait_graph.hpp"

#include <algorithm>
#include <unordered_map>

namespace bulkhead::detail {
namespace {

constexpr std::size_t most_cycles = 100;

/// The tasks of one job often share a mutex, which is no cycle.
bool is_only_task_of_job(const AwaitFrames& frames) {
  return !frames.empty() && frames.size() < most_frames &&
         std::ranges::all_of(frames, &AwaitFrame::is_alone);
}

}  // namespace

WaitGraph::WaitGraph(std::span<const JobSnapshot> jobs) {
  for (const JobSnapshot& job : jobs) {
    for (const WaitSnapshot& wait : job.waits) {
      if (wait.holder == 0 || (wait.holder == job.mark && !is_only_task_of_job(wait.frames)))
        continue;
      edges_.push_back({job.mark, wait.holder, wait.grants});
    }
  }
  std::ranges::sort(edges_);
  edges_.erase(std::unique(edges_.begin(), edges_.end()), edges_.end());
}

void WaitGraph::keep_those_in(const WaitGraph& later) {
  std::erase_if(edges_,
                [&](const Edge& edge) { return !std::ranges::binary_search(later.edges_, edge); });
}

std::span<const WaitGraph::Edge> WaitGraph::edges_from(Mark job) const {
  const auto found = std::ranges::equal_range(edges_, job, {}, &Edge::from);
  return {found.begin(), found.end()};
}

// A depth-first search, with a stack of its own since a line of waiters may be a million long.
std::vector<std::vector<WaitGraph::Mark>> WaitGraph::cycles() const {
  constexpr std::size_t searched = ~std::size_t{0};
  std::vector<std::vector<Mark>> found;
  std::unordered_map<Mark, std::size_t> depths;
  std::vector<Mark> path;
  std::vector<std::span<const Edge>> untried;  // For each job of the path.
  const auto come_to = [&](Mark job) {
    const auto [depth, is_new] = depths.try_emplace(job, path.size());
    if (is_new) {
      path.push_back(job);
      untried.push_back(edges_from(job));
    } else if (depth->second != searched && found.size() < most_cycles) {
      std::vector<Mark> cycle(path.begin() + static_cast<std::ptrdiff_t>(depth->second),
                              path.end());
      if (found.empty() || found.back() != cycle) found.push_back(std::move(cycle));
    }
  };
  for (const Edge& first : edges_) {
    for (come_to(first.from); !path.empty();) {
      if (untried.back().empty()) {
        depths[path.back()] = searched;
        path.pop_back();
        untried.pop_back();
      } else {
        come_to(std::exchange(untried.back(), untried.back().subspan(1)).front().to);
      }
    }
  }
  return found;
}

}  // namespace bulkhead::detail
