#include "bulkhead/context.hpp"

#include <algorithm>

namespace bulkhead::detail {

Ref<const ContextValues> ContextValues::with(const ContextValues* base, Entry entry) {
  auto values = std::make_unique<ContextValues>();
  if (base != nullptr) values->entries_ = base->entries_;
  std::erase_if(values->entries_, [&](const Entry& old) { return old.key == entry.key; });
  values->entries_.push_back(std::move(entry));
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

std::vector<bulkhead::Context::Entry> bulkhead::Context::entries() const {
  std::vector<Entry> all;
  if (!values_) return all;
  for (const auto& entry : values_->entries()) {
    if (entry.as_text == nullptr) continue;  // The library's own.
    all.push_back({entry.name, entry.as_text(entry.value.get())});
  }
  return all;
}
