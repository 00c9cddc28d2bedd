#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "bulkhead/detail/base/compiler.hpp"

namespace bulkhead {

class CpuPool;

/// The indices [begin, end) of a `PartitionedArray` that belong to one node.
struct ArrayPart {
  int node = 0;  ///< The kernel's number.
  std::size_t begin = 0;
  std::size_t end = 0;

  friend bool operator==(const ArrayPart&, const ArrayPart&) = default;
};

namespace detail {

/// A `PartitionedArray` without its type: the pages, their parts, and the chunks that loops run.
class ArrayLayout {
 public:
  struct Chunk {
    std::size_t number;
    std::size_t begin;
    std::size_t end;
  };

  ArrayLayout() = default;
  ArrayLayout(CpuPool& pool, std::size_t size, std::size_t element_size);

  /// Gives all that it has, and is left empty.
  ArrayLayout take() noexcept;

  void* data() const noexcept { return pages_.get(); }
  std::size_t size() const noexcept { return parts_.empty() ? 0 : parts_.back().end; }
  std::span<const ArrayPart> parts() const noexcept;
  std::span<const Chunk> chunks() const noexcept;

  /// Calls `visit(chunk)` for every chunk, on the pool's workers.
  template <class Visit>
  void sweep(Visit visit) const {
    sweep([](void* erased, const Chunk& chunk) { (*static_cast<Visit*>(erased))(chunk); }, &visit);
  }

 private:
  class Sweep;
  using Call = void (*)(void*, const Chunk&);

  struct Unmap {
    void operator()(void* pages) const noexcept;
    std::size_t bytes;
  };

  struct Share {
    std::size_t first_chunk;
    std::size_t chunk_count;
    std::vector<std::size_t> nearest;  ///< The parts, by their distance from this one.
  };

  void add_part(int node, std::size_t end, std::size_t workers);
  void sweep(Call call, void* visit) const;

  CpuPool* pool_ = nullptr;
  std::unique_ptr<void, Unmap> pages_{nullptr, Unmap{0}};
  std::vector<ArrayPart> parts_;
  std::vector<Share> shares_;  // One for each part.
  std::vector<Chunk> chunks_;
};

}  // namespace detail
}  // namespace bulkhead
