#include "bulkhead/detail/cancel/stop_tokens.hpp"

namespace bulkhead::detail {

constinit std::atomic<const StopTokens*> stop_tokens{&StandardStopTokens<false>::makers};

}  // namespace bulkhead::detail
