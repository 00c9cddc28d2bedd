#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <utility>

#include "bulkhead/detail/parallel/indices.hpp"
#include "bulkhead/errors.hpp"

namespace bulkhead::detail {

/// Numbers the points of a box tile by tile, and row by row within each. Any range of numbers can
/// be a chunk, so even one tile of costly points is shared among the workers.
template <std::size_t N>
class Tiling {
  using Point = std::array<std::size_t, N>;

 public:
  explicit Tiling(const Point& sizes) : sizes_(sizes) {
    if (std::ranges::count(sizes, 0) != 0) points_ = 0;
    for (std::size_t d = N; d-- > 0;) {
      strides_[d] = points_;
      if (__builtin_mul_overflow(points_, sizes[d], &points_)) {
        throw UsageError("these Extents have more points than a size_t can count");
      }
    }
  }

  std::size_t points() const noexcept { return points_; }

  template <class Body>
  void visit(std::size_t begin, std::size_t end, Body body) const {
    while (begin != end) begin += visit_in_tile(begin, end - begin, body);
  }

 private:
  static constexpr std::size_t side(std::size_t d) noexcept {
    return N == 2 || d == N - 1 ? 32 : 8;
  }

  /// Visits at most `count` points from this one on, to the end of its tile. Gives how many.
  template <class Body>
  std::size_t visit_in_tile(std::size_t number, std::size_t count, Body& body) const {
    Point low, high, at;
    std::size_t volume = 1;
    for (std::size_t d = 0; d < N; ++d) {
      const std::size_t slice = volume * strides_[d];
      low[d] = number / slice / side(d) * side(d);
      high[d] = low[d] + std::min(side(d), sizes_[d] - low[d]);
      number -= low[d] * slice;
      volume *= high[d] - low[d];
    }
    count = std::min(count, volume - number);
    for (std::size_t d = N; d-- > 0; number /= high[d] - low[d]) {
      at[d] = low[d] + number % (high[d] - low[d]);
    }

    for (std::size_t left = count; left != 0; at[N - 1] = low[N - 1]) {
      const std::size_t width = std::min(left, high[N - 1] - at[N - 1]);
      left -= width;
      visit_row(at, width, body);
      if (++at[N - 2] == high[N - 2] && N == 3) {
        ++at[0];
        at[1] = low[1];
      }
    }
    return count;
  }

  template <class Body>
  [[gnu::always_inline]] static void visit_row(const Point from, std::size_t width, Body& body) {
    for (std::size_t step = 0; step != width; ++step) {
      if constexpr (N == 2) {
        body(std::size_t{from[0]}, from[1] + step);
      } else {
        body(std::size_t{from[0]}, std::size_t{from[1]}, from[2] + step);
      }
    }
  }

  Point sizes_;
  Point strides_{};  // The points in one step along each dimension.
  std::size_t points_ = 1;
};

template <std::size_t N, class Body>
auto held_for_points(Body&& body) {
  using I = std::size_t;
  if constexpr (N == 2) {
    static_assert(std::invocable<Body&, I, I>, "the body of this parallel_for takes (i, j)");
    return held<I, I>(std::forward<Body>(body));
  } else {
    static_assert(std::invocable<Body&, I, I, I>, "the body of this parallel_for takes (i, j, k)");
    return held<I, I, I>(std::forward<Body>(body));
  }
}

}  // namespace bulkhead::detail
