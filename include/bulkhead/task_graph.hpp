#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "bulkhead/detail/parallel/graph_node.hpp"
#include "bulkhead/task.hpp"

namespace bulkhead {

/// Plain functions and the order between them, built once and run any number of times.
///
/// One thread at a time may build it, anywhere. To change or run it while it runs is a
/// `UsageError`.
class TaskGraph {
 public:
  /// A handle to one function of a graph. It is valid for as long as the graph, even if that moves.
  class Node {
   public:
    /// Makes each of `later` wait for this one. Throws `UsageError` for a node of another graph.
    template <std::same_as<Node>... Nodes>
    Node precede(Nodes... later) const {
      (node_->precede(*later.node_), ...);
      return *this;
    }

    /// Makes this one wait for each of `earlier`, likewise.
    template <std::same_as<Node>... Nodes>
    Node succeed(Nodes... earlier) const {
      (earlier.precede(*this), ...);
      return *this;
    }

    /// As given to `add`.
    std::string_view name() const noexcept { return node_->name; }

   private:
    friend TaskGraph;
    explicit Node(detail::GraphNode& node) noexcept : node_(&node) {}

    detail::GraphNode* node_;
  };

  /// Empty, like one that was moved from.
  TaskGraph() noexcept;
  TaskGraph(TaskGraph&& other) noexcept;
  TaskGraph& operator=(TaskGraph&& other) noexcept;
  ~TaskGraph();

  /// Keeps its own copy of `function`, to call once in each run. Errors use the name.
  template <class F>
    requires std::invocable<std::decay_t<F>&>
  Node add(F&& function, std::string name = {}) {
    static_assert(!detail::Awaitable<std::invoke_result_t<std::decay_t<F>&>>,
                  "a TaskGraph runs plain functions: for coroutines, use when_all");
    using Typed = detail::GraphNodeOf<std::decay_t<F>>;
    return adopt(std::make_unique<Typed>(std::move(name), std::forward<F>(function)));
  }

  /// How many functions it has.
  std::size_t size() const noexcept;

  /// Calls each function after all that precede it, and returns when all have ended. A cycle is a
  /// `UsageError` that names its nodes, and nothing runs. Otherwise it throws, and may be called,
  /// as `scope`; it can be run again after a failure.
  void run();

 private:
  Node adopt(std::unique_ptr<detail::GraphNode> node);

  std::unique_ptr<detail::Graph> graph_;
};

}  // namespace bulkhead
