#pragma once

#include <memory>
#include <vector>

#include "bulkhead/detail/ref.hpp"
#include "bulkhead/detail/sync.hpp"

namespace bulkhead::detail {

/// The value of each `ContextKey` that is set. Never changed once made.
class ContextValues {
 public:
  /// A copy of `base`, which may be null, with `key` set to `value`.
  static Ref<const ContextValues> with(const ContextValues* base, const void* key,
                                       std::shared_ptr<const void> value);

  const void* find(const void* key) const noexcept;

  void retain() const noexcept { refs_.add(); }
  void drop() const noexcept;

 private:
  struct Entry {
    const void* key;
    std::shared_ptr<const void> value;
  };

  std::vector<Entry> entries_;
  mutable RefCount refs_;
};

}  // namespace bulkhead::detail
