#pragma once

#include "bulkhead/config.hpp"
#include "bulkhead/detail/base/for_admin.hpp"
#include "runtime/base/text.hpp"
#include "runtime/pools/setting_list.hpp"

namespace bulkhead::detail {

/// Throws `UsageError` if `wanted` changes a setting that running threads cannot.
template <class PoolConfig>
void require_fixed_settings_kept(const PoolConfig& current, const PoolConfig& wanted) {
  const std::string changed(wanted.name != current.name ? "name"
                                                        : changed_fixed_setting(current, wanted));
  if (!changed.empty()) {
    throw UsageError("pool " + in_quotes(current.name) + ": " + changed +
                     " cannot change while it runs: start from its config() and leave that be");
  }
}

}  // namespace bulkhead::detail
