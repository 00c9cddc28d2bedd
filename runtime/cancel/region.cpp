#include "bulkhead/region.hpp"

#include "runtime/cancel/region.hpp"
#include "runtime/probes/strand.hpp"
#include "runtime/services/services.hpp"
#include "runtime/threads/thread_registry.hpp"

namespace bulkhead {
namespace detail {
namespace {

constinit const ContextKey<std::string> region_key{"region"};

/// Null on a user's thread, and in the child of a `fork`.
Probes* own_probes() noexcept {
  Services* services = this_thread.services;
  return services != nullptr && services->process.is_current() ? &services->probes : nullptr;
}

void trace_region(TraceEvent::Kind kind, const std::string* name) noexcept {
  if (name == nullptr) return;
  Probes* probes = own_probes();
  probes != nullptr ? probes->tracer.note(kind, *name) : Tracer::note_in_all(kind, *name);
}

/// Before the region changes, so that a thread that is new to the profile learns the old one.
void follow_thread() noexcept {
  if (Probes* probes = own_probes()) probes->profiler.follow_caller();
}

/// After the region has changed.
void announce_region(TraceEvent::Kind kind) noexcept {
  const std::string* name = region_key.get();
  trace_region(kind, name);
  if (own_strand != nullptr) own_strand->change_region();
  if (ThreadRecord* record = ThreadRecord::own(); record != nullptr && own_probes() != nullptr) {
    record->set_region(name != nullptr ? std::string_view(*name) : std::string_view());
  }
}

Context::Guard enter_region(std::string_view name) {
  follow_thread();
  return region_key.set(std::string(name));
}

}  // namespace

const std::string* region_in(const ContextValues* context) noexcept {
  return context != nullptr ? static_cast<const std::string*>(context->find(&region_key)) : nullptr;
}

}  // namespace detail

Region::Region(std::string_view name) : guard_(detail::enter_region(name)) {
  detail::announce_region(detail::TraceEvent::region);
}

Region::~Region() {
  using namespace detail;
  follow_thread();
  trace_region(TraceEvent::region_end, region_key.get());
  const InScope outside(outer_);
  announce_region(TraceEvent::outer_region);
}

}  // namespace bulkhead
