#pragma once

#include <atomic>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "bulkhead/detail/parallel/spawn_group.hpp"

namespace bulkhead::detail {

struct Graph;

/// One function of a `TaskGraph`. It is spawned as it is, so a run allocates nothing.
class GraphNode : public Spawned {
 public:
  explicit GraphNode(std::string given_name) noexcept : name(std::move(given_name)) {}
  virtual ~GraphNode() = default;

  void precede(GraphNode& later);

  Graph* graph = nullptr;
  std::vector<GraphNode*> successors;
  std::size_t predecessors = 0;
  std::atomic<std::size_t> waits_for{0};  ///< Predecessors that have not ended in this run.
  const std::string name;

 private:
  virtual void call() = 0;
  void finish(bool calls) final;
};

template <class F>
class GraphNodeOf final : public GraphNode {
 public:
  template <class From>
  GraphNodeOf(std::string given_name, From&& function)
      : GraphNode(std::move(given_name)), function_(std::forward<From>(function)) {}

 private:
  void call() override { static_cast<void>(function_()); }

  F function_;
};

}  // namespace bulkhead::detail
