#include "bulkhead/task_graph.hpp"

#include <algorithm>
#include <unordered_map>

#include "runtime/base/text.hpp"

namespace bulkhead {
namespace detail {

struct Graph {
  void require_idle() const {
    if (is_running.load(relaxed)) throw UsageError("a TaskGraph cannot be changed while it runs");
  }

  void reset_counts() const noexcept {
    for (const auto& node : nodes) node->waits_for.store(node->predecessors, relaxed);
  }

  void prepare();
  std::string describe_cycle() const;

  std::vector<std::unique_ptr<GraphNode>> nodes;
  std::vector<GraphNode*> sources;
  bool is_prepared = false;  ///< It has no cycle, `sources` is right, and the counts are reset.
  SpawnGroup* group = nullptr;
  alignas(cache_line) std::atomic<bool> is_running{false};
};

/// Goes through a run without the calls. What that never reaches lies on a cycle, or behind one.
void Graph::prepare() {
  reset_counts();
  sources.clear();
  for (const auto& node : nodes) {
    if (node->predecessors == 0) sources.push_back(node.get());
  }
  std::vector<GraphNode*> reached = sources;
  for (std::size_t i = 0; i < reached.size(); ++i) {
    for (GraphNode* later : reached[i]->successors) {
      if (later->waits_for.fetch_sub(1, relaxed) == 1) reached.push_back(later);
    }
  }
  if (reached.size() != nodes.size())
    throw UsageError("a TaskGraph has a cycle: " + describe_cycle());
  reset_counts();
}

/// Each node that was not reached waits for another such, so going backwards comes to a cycle.
std::string Graph::describe_cycle() const {
  std::unordered_map<const GraphNode*, std::size_t> waited_for;
  std::size_t at = 0;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i]->waits_for.load(relaxed) == 0) continue;
    at = i;
    for (const GraphNode* later : nodes[i]->successors) waited_for[later] = i;
  }
  const auto before = [&](std::size_t i) { return waited_for.at(nodes[i].get()); };
  for (std::size_t steps = nodes.size(); steps > 0; --steps) at = before(at);
  std::vector<std::size_t> cycle{at};
  while (before(cycle.back()) != at) cycle.push_back(before(cycle.back()));
  std::ranges::reverse(cycle);
  std::ranges::rotate(cycle, std::ranges::min_element(cycle));

  constexpr std::size_t most_named = 12;
  const auto label = [&](std::size_t i) {
    return nodes[i]->name.empty() ? "node " + std::to_string(i) : in_quotes(nodes[i]->name);
  };
  std::string text;
  for (std::size_t i = 0; i < std::min(cycle.size(), most_named); ++i)
    text += label(cycle[i]) + " -> ";
  if (cycle.size() > most_named) text += std::to_string(cycle.size() - most_named) + " more -> ";
  return text + label(cycle.front());
}

void GraphNode::precede(GraphNode& later) {
  if (later.graph != graph) throw UsageError("only nodes of one TaskGraph can precede each other");
  graph->require_idle();
  successors.push_back(&later);
  ++later.predecessors;
  graph->is_prepared = false;
}

void GraphNode::finish(bool calls) {
  if (!calls) return;
  waits_for.store(predecessors, relaxed);  // For the next run.
  call();
  for (GraphNode* later : successors) {
    profile_point(AtPoint::arrive, static_cast<Spawned*>(later));
    if (later->predecessors == 1 || is_last_out(later->waits_for)) graph->group->add(*later);
  }
}

}  // namespace detail

TaskGraph::TaskGraph() noexcept = default;
TaskGraph::TaskGraph(TaskGraph&&) noexcept = default;
TaskGraph& TaskGraph::operator=(TaskGraph&&) noexcept = default;
TaskGraph::~TaskGraph() = default;

std::size_t TaskGraph::size() const noexcept { return graph_ ? graph_->nodes.size() : 0; }

TaskGraph::Node TaskGraph::adopt(std::unique_ptr<detail::GraphNode> node) {
  if (!graph_) graph_ = std::make_unique<detail::Graph>();
  graph_->require_idle();
  node->graph = graph_.get();
  graph_->nodes.push_back(std::move(node));
  graph_->is_prepared = false;
  return Node(*graph_->nodes.back());
}

void TaskGraph::run() {
  if (!graph_) return detail::run_spawning("TaskGraph::run", [](detail::SpawnGroup&) {});
  detail::Graph& graph = *graph_;
  if (graph.is_running.exchange(true, detail::acquire)) {  // Pairs with the end of the last run.
    throw UsageError("this TaskGraph is running already: make one for each caller");
  }
  detail::note_acquire(&graph.is_running);
  struct Running {
    ~Running() {
      detail::note_release(&flag);
      flag.store(false, detail::release);
    }
    std::atomic<bool>& flag;
  } const running{graph.is_running};

  if (!std::exchange(graph.is_prepared, false)) graph.prepare();
  detail::run_spawning("TaskGraph::run", [&](detail::SpawnGroup& group) {
    graph.group = &group;
    for (detail::GraphNode* source : graph.sources) group.add(*source);
  });
  graph.is_prepared = true;  // A failure would have left counts half used.
}

}  // namespace bulkhead
