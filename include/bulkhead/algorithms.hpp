#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <utility>

#include "bulkhead/detail/parallel/elements.hpp"
#include "bulkhead/detail/parallel/indices.hpp"
#include "bulkhead/detail/parallel/search.hpp"
#include "bulkhead/detail/parallel/selection.hpp"

// Several workers call the user's function at once. Each of these throws, and may be called, as
// `parallel_for`. A failure or a stop leaves the output partly written.
namespace bulkhead {

/// Writes `function(element)` for each element to `out`, which may be `first`. Gives the end of the
/// output.
template <std::random_access_iterator In, std::random_access_iterator Out, class F>
Out parallel_transform(In first, In last, Out out, F&& function) {
  const std::size_t length = detail::length_of(first, last);
  const auto kept = detail::held<std::iter_reference_t<In>>(std::forward<F>(function));
  const auto chunk = [first, out, kept](std::size_t begin, std::size_t end) {
    std::transform(detail::advanced(first, begin), detail::advanced(first, end),
                   detail::advanced(out, begin), kept);
  };
  detail::where_forks_work("parallel_transform", [&] {
    const detail::WritingTo<Out> writing;
    detail::for_chunks("parallel_transform", length, detail::BodyKind::by_item, {}, chunk);
  });
  return detail::advanced(out, length);
}

/// The first element that satisfies `predicate`, or `last`. Later elements may be tested too, but
/// no more than a few times as many as lie before it, or a few for each worker.
template <std::random_access_iterator It, class Predicate>
It parallel_find_if(It first, It last, Predicate&& predicate) {
  const auto kept = detail::held<std::iter_reference_t<It>>(std::forward<Predicate>(predicate));
  const auto scan = [first, kept](std::size_t begin, std::size_t end) {
    const It hit = std::find_if(detail::advanced(first, begin), detail::advanced(first, end), kept);
    return detail::length_of(first, hit);
  };
  return detail::advanced(first, detail::where_forks_work("parallel_find_if", [&] {
                            return detail::Search(detail::length_of(first, last)).run(scan);
                          }));
}

/// Copies the elements that satisfy `predicate` to `out`, in their order, and gives the end of the
/// copies. The output must have room for them, and not overlap the input. Each element is tested
/// once, and the answers take a bit each.
template <std::random_access_iterator In, std::random_access_iterator Out, class Predicate>
Out parallel_copy_if(In first, In last, Out out, Predicate&& predicate) {
  if constexpr (std::contiguous_iterator<In> && std::contiguous_iterator<Out>) {
    if (first != last && static_cast<const void*>(std::to_address(first)) == std::to_address(out)) {
      throw UsageError("parallel_copy_if cannot work in place: give it another output");
    }
  }
  const auto kept = detail::held<std::iter_reference_t<In>>(std::forward<Predicate>(predicate));
  return detail::where_forks_work("parallel_copy_if", [&] {
    detail::Selection selection(detail::length_of(first, last));
    selection.choose([first, kept](std::size_t i) -> bool {
      return static_cast<bool>(kept(*detail::advanced(first, i)));
    });
    const auto copy = [first, out](std::size_t i, std::size_t rank) {
      *detail::advanced(out, rank) = *detail::advanced(first, i);
    };
    const detail::WritingTo<Out> writing;
    return detail::advanced(out, selection.visit(copy));
  });
}

}  // namespace bulkhead
