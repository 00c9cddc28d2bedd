#pragma once

#include <string>

#include "bulkhead/metrics.hpp"

namespace bulkhead::detail::admin {

/// In Prometheus's text format, version 0.0.4.
std::string prometheus_text(const Metrics& metrics);

}  // namespace bulkhead::detail::admin
