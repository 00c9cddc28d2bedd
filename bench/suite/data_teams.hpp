#pragma once

#include <functional>
#include <ranges>
#include <vector>

#include "bench/suite/teams.hpp"

#ifdef SUITE_HAS_TBB
#include <oneapi/tbb/blocked_range2d.h>
#include <oneapi/tbb/enumerable_thread_specific.h>
#include <oneapi/tbb/parallel_for_each.h>
#include <oneapi/tbb/parallel_pipeline.h>
#endif

// More calls for three of the teams, each made in the way that its own manual suggests:
//
//   chunks(n, f[, most])         f(begin, end), for chunks of at most `most` items if that is given
//   tiles(n, f)                  f(i, j) over a square
//   fold(n, make, add, merge)    add(sum, begin, end), with few sums
//   spawning(f)                  f(spawn), where spawn(g) has some thread call g()
//   feed(first, f)               f(item, add), for `first` and all that is added
//   filter(in, out, test)        copies in order, and gives the count
//   find(in, test)               the index of the only match
//   pipeline(n, first, f, last)  last(f(first())) n times, with the ends in order
//   sort_by(items, less), Local<T>
namespace suite {

inline constexpr std::size_t pipeline_window = 16;

struct SerialData : Serial {
  using Serial::Serial;

  template <class T>
  struct Local : std::array<T, 1> {
    T& local() { return this->front(); }
  };

  static void chunks(std::size_t count, auto f, std::size_t /*most*/ = 0) {
    f(std::size_t{0}, count);
  }
  static void tiles(std::size_t size, auto f) {
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = 0; j < size; ++j) f(i, j);
    }
  }
  static auto fold(std::size_t count, auto make, auto add, auto /*merge*/) {
    auto sum = make();
    add(sum, std::size_t{0}, count);
    return sum;
  }
  static void spawning(auto f) {
    std::vector<std::function<void()>> waiting;
    const auto spawn = [&](auto call) { waiting.emplace_back(call); };
    for (f(spawn); !waiting.empty();) {
      const auto call = std::move(waiting.back());
      waiting.pop_back();
      call();
    }
  }
  static void feed(auto first, auto f) {
    for (std::vector waiting{first}; !waiting.empty();) {
      const auto item = waiting.back();
      waiting.pop_back();
      f(item, [&](auto more) { waiting.push_back(more); });
    }
  }
  static Answer filter(const auto& in, auto& out, auto test) {
    return static_cast<Answer>(std::copy_if(in.begin(), in.end(), out.begin(), test) - out.begin());
  }
  static Answer find(const auto& in, auto test) {
    return static_cast<Answer>(std::ranges::find_if(in, test) - in.begin());
  }
  static void pipeline(std::size_t count, auto first, auto f, auto last) {
    while (count-- != 0) last(f(first()));
  }
  static void sort_by(auto& items, auto less) { std::sort(items.begin(), items.end(), less); }
};

struct BulkheadData : Bulkhead {
  using Bulkhead::Bulkhead;

  template <class T>
  using Local = bh::WorkerLocal<T>;

  static void chunks(std::size_t count, auto f, std::size_t most = bh::LoopOptions().max_grain) {
    bh::parallel_for(0, count, std::move(f), {.max_grain = most});
  }
  static void tiles(std::size_t size, auto f) {
    bh::parallel_for(bh::Extents{size, size}, std::move(f));
  }
  static auto fold(std::size_t count, auto make, auto add, auto merge) {
    return bh::parallel_fold(0, count, make, add, merge);
  }
  static void spawning(auto f) {
    bh::Spawner* spawner = nullptr;
    const auto spawn = [&](auto call) { spawner->spawn(call); };
    bh::scope([&](bh::Spawner& given) { spawner = &given, f(spawn); });
  }
  template <class T>
  static void feed(T first, auto f) {
    bh::parallel_for_each(std::array{first}, [&](T item, bh::Feeder<T>& feeder) {
      f(item, [&](T more) { feeder.add(more); });
    });
  }
  static Answer filter(const auto& in, auto& out, auto test) {
    return static_cast<Answer>(bh::parallel_copy_if(in.begin(), in.end(), out.begin(), test) -
                               out.begin());
  }
  static Answer find(const auto& in, auto test) {
    return static_cast<Answer>(bh::parallel_find_if(in.begin(), in.end(), test) - in.begin());
  }
  void pipeline(std::size_t count, auto first, auto f, auto last) {
    auto inputs = std::views::iota(std::size_t{0}, count) |
                  std::views::transform([&](std::size_t) { return first(); });
    cpu.run(bh::map_ordered(inputs, {.window = pipeline_window}, f, last));
  }
  static void sort_by(auto& items, auto less) {
    bh::parallel_sort(items.begin(), items.end(), less);
  }
};

#ifdef SUITE_HAS_TBB
struct OneTbbData : OneTbb {
  using OneTbb::OneTbb;

  template <class T>
  using Local = tbb::enumerable_thread_specific<T>;

  static void chunks(std::size_t count, auto f) {
    tbb::parallel_for(Range(0, count), [&](Range range) { f(range.begin(), range.end()); });
  }
  static void chunks(std::size_t count, auto f, std::size_t most) {
    const auto chunk = [&](Range range) { f(range.begin(), range.end()); };
    tbb::parallel_for(Range(0, count, most), chunk, tbb::simple_partitioner());
  }
  static void tiles(std::size_t size, auto f) {
    using Square = tbb::blocked_range2d<std::size_t>;
    const auto tile = [f](const Square& square) {
      const Range rows = square.rows(), columns = square.cols();
      for (std::size_t i = rows.begin(); i != rows.end(); ++i) {
        for (std::size_t j = columns.begin(); j != columns.end(); ++j) f(i, j);
      }
    };
    tbb::parallel_for(Square(0, size, 32, 0, size, 32), tile, tbb::simple_partitioner());
  }
  template <class Make, class Add, class Merge>
  static auto fold(std::size_t count, Make make, Add add, Merge merge) {
    struct Body {
      Body(Make& a, Add& b, Merge& c) : make(a), add(b), merge(c) {}
      Body(Body& other, tbb::split /*tag*/) : Body(other.make, other.add, other.merge) {}
      void operator()(Range range) { add(sum, range.begin(), range.end()); }
      void join(Body& later) { merge(sum, std::move(later.sum)); }

      Make& make;
      Add& add;
      Merge& merge;
      std::invoke_result_t<Make> sum = make();
    } body(make, add, merge);
    tbb::parallel_reduce(Range(0, count), body);
    return std::move(body.sum);
  }
  static void spawning(auto f) {
    tbb::task_group group;
    const auto spawn = [&](auto call) { group.run(call); };
    group.run_and_wait([&] { f(spawn); });
  }
  template <class T>
  static void feed(T first, auto f) {
    tbb::parallel_for_each(&first, &first + 1, [&](T item, tbb::feeder<T>& feeder) {
      f(item, [&](T more) { feeder.add(more); });
    });
  }
  static Answer filter(const auto& in, auto& out, auto test) {
    const auto pass = [&](Range range, std::size_t count, auto is_final) {
      for (std::size_t i = range.begin(), end = range.end(); i != end; ++i) {
        if (is_final && test(in[i])) out[count] = in[i];
        count += test(in[i]);
      }
      return count;
    };
    return tbb::parallel_scan(Range(0, in.size()), std::size_t{0}, pass, std::plus<>());
  }
  static Answer find(const auto& in, auto test) {
    Answer found = in.size();
    tbb::task_group_context context;
    const auto search = [&](Range range) {
      const auto* end = in.data() + range.end();
      const auto* hit = std::find_if(in.data() + range.begin(), end, test);
      if (hit == end) return;
      found = static_cast<Answer>(hit - in.data());
      context.cancel_group_execution();
    };
    tbb::parallel_for(Range(0, in.size(), 16'384), search, tbb::simple_partitioner(), context);
    return found;
  }
  void pipeline(std::size_t count, auto first, auto f, auto last) {
    constexpr auto in_order = tbb::filter_mode::serial_in_order;
    const auto source = [&](tbb::flow_control& flow) {
      return count-- != 0 ? first() : (flow.stop(), Answer{0});
    };
    arena.execute([&] {
      tbb::parallel_pipeline(pipeline_window,
                             tbb::make_filter<void, Answer>(in_order, source) &
                                 tbb::make_filter<Answer, Answer>(tbb::filter_mode::parallel, f) &
                                 tbb::make_filter<Answer, void>(in_order, last));
    });
  }
  static void sort_by(auto& items, auto less) {
    tbb::parallel_sort(items.begin(), items.end(), less);
  }
};
#else
using OneTbbData = Absent;
#endif

}  // namespace suite
