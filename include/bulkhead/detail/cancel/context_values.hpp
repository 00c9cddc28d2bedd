#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bulkhead/detail/base/ref.hpp"
#include "bulkhead/detail/base/sync.hpp"

namespace bulkhead::detail {

/// The value of each `ContextKey` that is set. Never changed once made.
class ContextValues {
 public:
  struct Entry {
    const void* key;
    const char* name;
    std::string (*as_text)(const void* value);
    std::shared_ptr<const void> value;
  };

  /// A copy of `base`, which may be null, with `entry` in place of any that has its key.
  static Ref<const ContextValues> with(const ContextValues* base, Entry entry);

  const void* find(const void* key) const noexcept;
  const std::vector<Entry>& entries() const noexcept { return entries_; }

  void retain() const noexcept { refs_.add(); }
  void drop() const noexcept;

 private:
  std::vector<Entry> entries_;
  mutable RefCount refs_;
};

}  // namespace bulkhead::detail
