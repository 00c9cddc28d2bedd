#include "runtime/observation/start.hpp"

#include "bulkhead/context.hpp"
#include "runtime/cancel/region.hpp"
#include "runtime/pools/compute_pool.hpp"
#include "runtime/probes/recording.hpp"

namespace bulkhead::detail {
namespace {

constinit const char profiled_key = 0;

std::optional<std::string_view> current_region(const void* mark) noexcept {
  const ContextValues* context = current_context();
  if (mark != nullptr && (context == nullptr || context->find(&profiled_key) != mark)) return {};
  const std::string* name = region_in(context);
  return name != nullptr ? std::string_view(*name) : std::string_view();
}

/// Just after a switch went on. Each of these will see the switch as its turn ends. A turn that is
/// just beginning may be missed.
std::vector<ThreadSnapshot> threads_in_turns(const Services& services) {
  NativeSync::heavy_fence();  // Pairs with `ThreadRecord::end_turn`.
  std::vector<ThreadSnapshot> threads = services.placer.registry().snapshots();
  std::erase_if(threads, [](const ThreadSnapshot& thread) { return thread.job == nullptr; });
  return threads;
}

/// Empty if the job has none, or has ended.
std::string name_of_job(const ThreadSnapshot& thread, Pools pools) {
  const auto pool = std::ranges::find(pools, thread.pool, &ManagedPool::name);
  const auto job = pool != pools.end() ? (*pool)->find_running(thread.job) : std::nullopt;
  return job ? job->name : std::string();
}

}  // namespace

void start_trace(Services& services, Pools pools, std::size_t events_per_thread) {
  Tracer& tracer = services.probes.tracer;
  tracer.start(events_per_thread);
  try {
    for (ThreadSnapshot& thread : threads_in_turns(services)) {
      if (thread.trace == tracer.number()) continue;
      std::string job = name_of_job(thread, pools);
      tracer.add_earlier_turn(thread.id, std::move(thread.name), std::move(job),
                              std::move(thread.region));
    }
  } catch (const std::bad_alloc&) {
    static_cast<void>(tracer.stop());
    throw;
  }
}

void start_profile(Services& services, Pools pools) {
  Profiler& profiler = services.probes.profiler;
  profiler.start({.current_region = &current_region});
  try {
    for (const ThreadSnapshot& thread : threads_in_turns(services)) {
      profiler.add_thread(thread.id, thread.cpu_clock, thread.region);
    }
  } catch (const std::bad_alloc&) {
    static_cast<void>(profiler.stop());
    throw;
  }
  for (ManagedPool* pool : pools) {
    if (auto* compute = dynamic_cast<ComputePool*>(pool)) compute->scheduler().raise_demands();
  }
  profiler.follow_caller();
}

Profile profile_call(Profiler& profiler, CallRef call) {
  // Work that an earlier call left behind keeps its own mark alive, so this one differs.
  const auto mark = std::make_shared<const char>();
  const Context::Guard marked(
      Context(ContextValues::with(current_context(), {&profiled_key, "", nullptr, mark})));
  profiler.start({.current_region = &current_region, .mark = mark.get()});
  try {
    call();
  } catch (...) {
    static_cast<void>(profiler.stop());
    throw;
  }
  return profiler.stop();
}

}  // namespace bulkhead::detail
