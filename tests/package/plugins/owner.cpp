// Makes a runtime, and uses as little else of the library as it can.

#include <bulkhead/runtime.hpp>
#include <optional>

#include "interface.hpp"

const Owner* plugin_owner() {
  static std::optional<bulkhead::Runtime> runtime;
  static constexpr Owner owner{
      .start = [] { runtime.emplace(); },
      .pool = []() -> void* { return &runtime->cpu(); },
      .run_as_job = [](void (*job)()) { runtime->run(job); },
      .stop = [] { runtime.reset(); },
  };
  return &owner;
}
