#include <algorithm>

#include "bulkhead/detail/context_values.hpp"

namespace bulkhead::detail {

Ref<const ContextValues> ContextValues::with(const ContextValues* base, const void* key,
                                             std::shared_ptr<const void> value) {
  auto values = std::make_unique<ContextValues>();
  if (base != nullptr) values->entries_ = base->entries_;
  std::erase_if(values->entries_, [&](const Entry& entry) { return entry.key == key; });
  values->entries_.push_back({key, std::move(value)});
  return Ref<const ContextValues>::adopt(values.release());
}

const void* ContextValues::find(const void* key) const noexcept {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  return found != entries_.end() ? found->value.get() : nullptr;
}

void ContextValues::drop() const noexcept {
  if (refs_.drop()) delete this;
}

}  // namespace bulkhead::detail
