#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

#include "bench/harness/output.hpp"

namespace bulkhead::detail {

using Json = nlohmann::ordered_json;

/// Google Benchmark's array "benchmarks".
Json benchmark_rows(const bench::Report& report, const RowLayout& layout);

/// Users' keys sit beside the format's own, and must not replace one.
void add_user_key(Json& object, std::string_view name, Json value);

Json summary_json(const bench::Summary& summary);

template <class T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace bulkhead::detail
