#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "bulkhead/detail/parallel/elements.hpp"
#include "bulkhead/parallel.hpp"

namespace bulkhead {

/// Asks `parallel_scan` to leave each element out of its own sum.
inline constexpr struct Exclusive {
} exclusive;

namespace detail {

/// Sums each block, carries the sums forward, then scans each block from its carry. The blocks
/// depend on the length alone, so every run groups the operands alike.
template <bool Inclusive, class In, class Out, class Combine>
class Scan {
  using T = std::iter_value_t<Out>;

 public:
  Scan(In first, In last, Out out, Combine& combine)
      : first_(first), out_(out), combine_(combine), size_(length_of(first, last)) {}

  void run(std::optional<T> initial) const {
    const std::size_t blocks = (size_ + block_ - 1) / block_;
    if (blocks == 0) return;
    const WritingTo<Out> writing;
    std::vector<std::optional<T>> carries(blocks);
    carries[0] = std::move(initial);
    parallel_for(std::size_t{1}, blocks, [&](std::size_t i) { carries[i].emplace(sum(i - 1)); });
    for (std::size_t i = 1; i < blocks; ++i) {
      if (carries[i - 1]) *carries[i] = combine(T(*carries[i - 1]), *carries[i]);
    }
    parallel_for(std::size_t{0}, blocks, [&](std::size_t i) { scan(i, carries[i]); });
  }

 private:
  template <class Next>
  T combine(T&& sum, Next&& next) const {
    return static_cast<T>(combine_(std::move(sum), std::forward<Next>(next)));
  }

  In start(std::size_t block) const { return advanced(first_, std::min(size_, block * block_)); }

  T sum(std::size_t block) const {
    In in = start(block);
    const In end = start(block + 1);
    T sum = static_cast<T>(*in);
    while (++in != end) sum = combine(std::move(sum), *in);
    return sum;
  }

  // Each element is read before its position is written, so the output may be the input.
  void scan(std::size_t block, std::optional<T>& carry) const {
    In in = start(block);
    const In end = start(block + 1);
    Out out = advanced(out_, block * block_);
    if (!carry) *out++ = carry.emplace(static_cast<T>(*in++));
    for (T sum = std::move(*carry); in != end; ++in, ++out) {
      if constexpr (Inclusive) {
        sum = combine(std::move(sum), *in);
        *out = sum;
      } else {
        T next = combine(T(sum), *in);
        *out = std::exchange(sum, std::move(next));
      }
    }
  }

  In first_;
  Out out_;
  Combine& combine_;
  std::size_t size_;
  std::size_t block_ = std::clamp<std::size_t>(size_ / 256, 16, 16384);
};

template <bool Inclusive, class In, class Out, class Combine>
Out scan(In first, In last, Out out, Combine& combine,
         std::optional<std::iter_value_t<Out>> initial) {
  const Scan<Inclusive, In, Out, Combine> blocks(first, last, out, combine);
  where_forks_work("parallel_scan", [&] { blocks.run(std::move(initial)); });
  return advanced(out, length_of(first, last));
}

}  // namespace detail

/// Writes the running sums `a`, `a + b`, `a + b + c`... to `out`, which may be `first`, and returns
/// the end of them. Sums have the output's type. `combine` must be associative; it need not
/// commute, and floating-point results are the same on every run. A failure or a stop is thrown,
/// and leaves the output partly written. Call it inside a job.
template <std::random_access_iterator In, std::random_access_iterator Out,
          class Combine = std::plus<>>
Out parallel_scan(In first, In last, Out out, Combine combine = {}) {
  return detail::scan<true>(first, last, out, combine, std::nullopt);
}

/// Writes `initial`, `initial + a`, `initial + a + b`..., under the same rules.
template <std::random_access_iterator In, std::random_access_iterator Out,
          class Combine = std::plus<>>
Out parallel_scan(Exclusive, In first, In last, Out out, std::iter_value_t<Out> initial,
                  Combine combine = {}) {
  return detail::scan<false>(first, last, out, combine, std::move(initial));
}

}  // namespace bulkhead
