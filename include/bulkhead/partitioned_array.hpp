#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "bulkhead/detail/parallel/array_layout.hpp"
#include "bulkhead/detail/parallel/reduction.hpp"

namespace bulkhead {

/// A contiguous array with a part on each node of a compute pool, sized by the workers there.
/// Arrays of one length on one pool are divided alike, whatever their types.
///
/// The constructors and loops are borrowing calls that run in the pool. Call them from one of its
/// jobs, coroutines included, or from any thread that may block.
template <class T>
class PartitionedArray {
  static_assert(alignof(T) <= 4096, "a PartitionedArray is aligned to a page and no further");
  using Chunk = detail::ArrayLayout::Chunk;

 public:
  /// Empty, and in no pool.
  PartitionedArray() = default;

  /// Each element is `T()`.
  PartitionedArray(CpuPool& pool, std::size_t size)
      : PartitionedArray(pool, size, [](std::size_t) { return T(); }) {}

  /// Element i is made from `make(i)`, which is called from many threads at once. If it throws, or
  /// the caller is stopped, the elements made so far are destroyed and the error is thrown.
  template <std::invocable<std::size_t> Make>
  PartitionedArray(CpuPool& pool, std::size_t size, Make&& make) : layout_(pool, size, sizeof(T)) {
    std::vector<std::size_t> made(layout_.chunks().size());
    try {
      layout_.sweep([&, items = data()](const Chunk& chunk) {
        std::size_t i = chunk.begin;
        try {
          for (; i != chunk.end; ++i) ::new (static_cast<void*>(items + i)) T(make(i));
        } catch (...) {
          std::destroy(items + chunk.begin, items + i);
          throw;
        }
        made[chunk.number] = chunk.end - chunk.begin;
      });
    } catch (...) {
      for (const Chunk& chunk : layout_.chunks()) {
        std::destroy_n(data() + chunk.begin, made[chunk.number]);
      }
      throw;
    }
  }

  PartitionedArray(PartitionedArray&& other) noexcept : layout_(other.layout_.take()) {}
  PartitionedArray& operator=(PartitionedArray other) noexcept {
    std::swap(layout_, other.layout_);
    return *this;
  }
  ~PartitionedArray() { std::destroy(begin(), end()); }

  // As those of a std::vector, from any thread.
  std::size_t size() const noexcept { return layout_.size(); }
  bool empty() const noexcept { return size() == 0; }
  T* data() noexcept { return static_cast<T*>(layout_.data()); }
  const T* data() const noexcept { return static_cast<const T*>(layout_.data()); }
  T& operator[](std::size_t i) noexcept { return data()[i]; }
  const T& operator[](std::size_t i) const noexcept { return data()[i]; }
  T* begin() noexcept { return data(); }
  T* end() noexcept { return data() + size(); }
  const T* begin() const noexcept { return data(); }
  const T* end() const noexcept { return data() + size(); }

  /// In the order of their indices. None is empty.
  std::span<const ArrayPart> parts() const noexcept { return layout_.parts(); }

  /// Calls `body(i)` for each index, or `body(begin, end)` for chunks that cover them. A worker
  /// turns to another node's part only when its own is done and that node is well behind. A failure
  /// or a stop ends the loop between chunks, and is thrown once all chunks have returned.
  template <class Body>
  void for_each_index(Body&& body) const {
    static_assert(
        std::invocable<Body&, std::size_t> || std::invocable<Body&, std::size_t, std::size_t>,
        "the body of for_each_index takes (index) or (begin, end)");
    layout_.sweep([&](Chunk chunk) {
      if constexpr (std::invocable<Body&, std::size_t>) {
        for (std::size_t i = chunk.begin; i != chunk.end; ++i) body(i);
      } else {
        body(chunk.begin, chunk.end);
      }
    });
  }

  /// Combines `map(i)` for each index, or `map(begin, end)` for chunks, in order and in the same
  /// grouping on every pass. `combine` must be associative, with `identity` as its neutral value.
  /// The sum has the type that `combine` returns, as in `parallel_reduce`. It throws as
  /// `for_each_index` does.
  template <class Identity, class Map, class Combine>
  auto reduce(Identity identity, Map&& map, Combine&& combine) const {
    using Sum = detail::Accumulator<std::size_t, Identity, Map, Combine>;
    auto identity_sum = static_cast<Sum>(std::move(identity));
    std::vector<std::optional<Sum>> sums(layout_.chunks().size());
    const auto reducer = detail::reducer<Sum, std::size_t>(identity_sum, map, combine);
    layout_.sweep([&](Chunk chunk) {
      sums[chunk.number].emplace(reducer.template sum_of<true>(chunk.begin, chunk.end));
    });
    std::optional<Sum> total;
    for (std::optional<Sum>& sum : sums) reducer.append(total, std::move(*sum));
    return Sum(std::move(total ? *total : identity_sum));
  }

 private:
  detail::ArrayLayout layout_;
};

}  // namespace bulkhead
