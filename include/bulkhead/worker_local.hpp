#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <iterator>
#include <memory_resource>
#include <utility>

#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead {
namespace detail {

/// One pointer for each living thread, in segments of doubling size so that none ever moves.
/// A later thread may inherit the slot of one that has ended.
class ThreadTable {
 public:
  ThreadTable() = default;
  ThreadTable(const ThreadTable&) = delete;
  ThreadTable& operator=(const ThreadTable&) = delete;
  ~ThreadTable();

  void*& own_slot();

 private:
  std::atomic<void**> segments_[24]{};
};

/// Memory on the calling thread's node. The heap may give pages that an ended thread left anywhere.
std::pmr::memory_resource* nearby_memory();

}  // namespace detail

/// One T for each thread that asks, made there on first use and so on that thread's node.
/// It is that thread's until its last destructor has run; a later thread may then inherit it.
/// Do not keep the reference across `co_await`, and iterate only once the work has ended.
template <class T>
class WorkerLocal {
  struct alignas(detail::cache_line) alignas(T) Cell {
    T value;
    Cell* next;
    std::pmr::memory_resource* memory;
  };

  template <class Item>
  class Iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = Item*;
    using reference = Item&;

    explicit Iterator(Cell* cell) noexcept : cell_(cell) {}
    Iterator() = default;

    Item& operator*() const noexcept { return cell_->value; }
    Item* operator->() const noexcept { return &cell_->value; }
    Iterator& operator++() noexcept { return *this = Iterator(cell_->next); }
    Iterator operator++(int) noexcept { return std::exchange(*this, Iterator(cell_->next)); }
    bool operator==(const Iterator&) const = default;

   private:
    Cell* cell_ = nullptr;
  };

 public:
  /// Each value starts as `T()`.
  WorkerLocal() : make_([] { return T(); }) {}
  /// `make` may be called from several threads at once.
  explicit WorkerLocal(std::function<T()> make) : make_(std::move(make)) {}

  ~WorkerLocal() {
    for (Cell* cell = first(); cell != nullptr;) {
      std::pmr::polymorphic_allocator<> allocator(cell->memory);
      allocator.delete_object(std::exchange(cell, cell->next));
    }
  }

  /// The calling thread's value, from any thread. On first use it throws what making one throws.
  T& local() {
    void*& slot = table_.own_slot();
    if (slot == nullptr) [[unlikely]] {
      slot = add();
    }
    return static_cast<Cell*>(slot)->value;
  }

  // Over the values that have been made, in no particular order.
  Iterator<T> begin() noexcept { return Iterator<T>(first()); }
  Iterator<T> end() noexcept { return {}; }
  Iterator<const T> begin() const noexcept { return Iterator<const T>(first()); }
  Iterator<const T> end() const noexcept { return {}; }
  /// How many values have been made.
  std::size_t size() const noexcept {
    return static_cast<std::size_t>(std::distance(begin(), end()));
  }

 private:
  Cell* first() const noexcept { return first_.load(detail::acquire); }  // Pairs with `add`.

  Cell* add() {
    std::pmr::polymorphic_allocator<Cell> allocator(detail::nearby_memory());
    Cell* cell = allocator.allocate(1);
    try {
      ::new (cell) Cell{make_(), nullptr, allocator.resource()};
    } catch (...) {
      allocator.deallocate(cell, 1);
      throw;
    }
    while (!first_.compare_exchange_weak(cell->next, cell, detail::release, detail::relaxed)) {
    }
    return cell;
  }

  std::function<T()> make_;
  detail::ThreadTable table_;
  std::atomic<Cell*> first_{nullptr};
};

}  // namespace bulkhead
