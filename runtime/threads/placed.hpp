#pragma once

#include <memory>
#include <new>
#include <utility>

#include "runtime/threads/thread.hpp"

namespace bulkhead::detail {

template <class T>
struct FreePlaced {
  void operator()(T* object) const noexcept {
    object->~T();
    Placer::free_pages(object, sizeof(T));
  }
};

/// An object on pages of its own, on a chosen node.
template <class T>
using Placed = std::unique_ptr<T, FreePlaced<T>>;

/// Without arguments T is default-initialised, so that large arrays in it stay untouched.
template <class T, class... Args>
Placed<T> make_placed(Placer& placer, int node, Args&&... args) {
  void* pages = placer.allocate_pages(sizeof(T), node);
  try {
    if constexpr (sizeof...(Args) == 0) {
      return Placed<T>(::new (pages) T);
    } else {
      return Placed<T>(::new (pages) T(std::forward<Args>(args)...));
    }
  } catch (...) {
    Placer::free_pages(pages, sizeof(T));
    throw;
  }
}

}  // namespace bulkhead::detail
