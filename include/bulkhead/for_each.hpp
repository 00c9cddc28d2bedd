#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <iterator>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "bulkhead/detail/parallel/elements.hpp"
#include "bulkhead/detail/parallel/spawn_group.hpp"
#include "bulkhead/parallel.hpp"

namespace bulkhead {

/// Adds items to the `parallel_for_each` that is running.
template <class T>
class Feeder {
 public:
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;

  /// Has some worker call the body for `item`, and returns at once. Any thread may call it, from
  /// within a call of the body. Throws bad_alloc, or what moving the item throws.
  void add(T item) {
    group_->spawn([this, item = std::move(item)]() mutable { visit(item); });
  }

 protected:
  Feeder() = default;
  ~Feeder() = default;

  virtual void visit(T& item) = 0;

  detail::SpawnGroup* group_ = nullptr;
};

namespace detail {

template <class T, class Body>
class Feeding final : public Feeder<T> {
 public:
  explicit Feeding(Body& body) noexcept : body_(body) {}

  /// `root(i)` gives each of the first items.
  template <class Root>
  void run(std::size_t count, const Root& root) {
    run_spawning("parallel_for_each", [&](SpawnGroup& group) {
      this->group_ = &group;
      if (count != 0) visit_roots(root, 0, count);
    });
  }

 private:
  /// Not a loop, whose own forks would lie in the way of what the body adds.
  template <class Root>
  void visit_roots(const Root& root, std::size_t begin, std::size_t end) {
    while (end - begin > 1) {
      const std::size_t middle = begin + (end - begin) / 2;
      this->group_->spawn([this, &root, middle, end] { visit_roots(root, middle, end); });
      end = middle;
    }
    auto&& item = root(begin);
    call_body(item);
  }

  void visit(T& item) override {
    if constexpr (std::invocable<Body&, T, Feeder<T>&>) {
      std::invoke(body_, std::move(item), static_cast<Feeder<T>&>(*this));
    } else {
      call_body(item);
    }
  }

  void call_body(auto& item) {
    Feeder<T>& feeder = *this;
    if constexpr (std::invocable<Body&, decltype(item), Feeder<T>&>) {
      std::invoke(body_, item, feeder);
    } else {
      std::invoke(body_, std::move(item), feeder);
    }
  }

  Body& body_;
};

template <class T, class Item, class Body>
void for_each_of(std::size_t count, Item item, Body& body) {
  using Reference = decltype(item(count));
  if constexpr (std::invocable<Body&, Reference>) {
    for_chunks(
        "parallel_for_each", count, BodyKind::by_item, {},
        by_chunks<std::size_t>([item, &body](std::size_t i) { std::invoke(body, item(i)); }));
  } else {
    static_assert(
        std::invocable<Body&, Reference, Feeder<T>&> || std::invocable<Body&, T, Feeder<T>&>,
        "the body of parallel_for_each takes (item) or (item, Feeder<Item>&)");
    Feeding<T, Body>(body).run(count, item);
  }
}

}  // namespace detail

/// Calls `body(item)` for each item of a range, in no particular order. `body(item, feeder)` may
/// also add more, and then the call returns once none is left. The range's own items are passed by
/// reference, or moved if the body takes them no other way. A range without random access is walked
/// once, first. It throws, and may be called, as `parallel_for`.
template <std::input_iterator It, std::sentinel_for<It> End, class Body>
void parallel_for_each(It first, End last, Body&& body) {
  using T = std::iter_value_t<It>;
  static_assert(!detail::PackedBits<It> || !std::is_assignable_v<std::iter_reference_t<It>, bool>,
                "threads cannot write to one vector<bool>: pass it with std::as_const");
  if constexpr (std::random_access_iterator<It>) {
    const auto at = [first](std::size_t i) -> decltype(auto) {
      return *detail::advanced(first, i);
    };
    detail::for_each_of<T>(static_cast<std::size_t>(std::ranges::distance(first, last)), at, body);
  } else {
    // Iterators that stay valid, or else the items themselves.
    std::vector<std::conditional_t<std::forward_iterator<It>, It, std::optional<T>>> places;
    for (; first != last; ++first) {
      if constexpr (std::forward_iterator<It>) {
        places.push_back(first);
      } else {
        places.emplace_back(std::in_place, *first);
      }
    }
    const auto at = [&places](std::size_t i) -> decltype(auto) { return *places[i]; };
    detail::for_each_of<T>(places.size(), at, body);
  }
}

/// The same for a whole range.
template <class Range, class Body>
  requires requires(Range& range) { std::ranges::begin(range), std::ranges::end(range); }
void parallel_for_each(Range&& range, Body&& body) {
  bulkhead::parallel_for_each(std::ranges::begin(range), std::ranges::end(range), body);
}

}  // namespace bulkhead
