#pragma once

#include <utility>
#include <vector>

#include "bulkhead/detail/jobs/completion.hpp"

namespace bulkhead::detail {

/// Visits `first` and all of its inputs that are not ready, and theirs, each before its own inputs.
/// The stack does not grow with the depth while there is memory.
template <class Visit>
void walk_inputs(Completion& first, Visit&& visit) noexcept {
  if (!first.input(0)) return visit(first);
  // Those with more inputs to visit, and the index of the next. A plain chain needs no entry.
  std::vector<std::pair<Ref<Completion>, std::size_t>> unfinished;
  Ref<Completion> held;
  for (Completion* current = &first; current != nullptr; current = held.get()) {
    Ref<Completion> next;
    if (current == &first || !current->ready()) {
      next = current->input(0);  // A visit may make it let go.
      visit(*current);
    }
    try {
      if (next && current->input(1)) unfinished.emplace_back(Ref<Completion>::share(current), 1);
    } catch (const std::bad_alloc&) {
      for (std::size_t i = 1; const auto input = current->input(i); ++i) {
        if (!input->ready()) walk_inputs(*input, visit);
      }
    }
    while (!next && !unfinished.empty()) {
      auto& [owner, index] = unfinished.back();
      next = owner->input(index++);
      if (!next) unfinished.pop_back();
    }
    held = std::move(next);
  }
}

}  // namespace bulkhead::detail
