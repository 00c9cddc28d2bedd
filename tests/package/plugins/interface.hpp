#pragma once

// Between a host and its plug-ins. It names no part of Bulkhead, which the host may lack.

/// Whoever makes the runtime: the host itself, or the first of its plug-ins.
struct Owner {
  void (*start)();
  void* (*pool)();
  void (*run_as_job)(void (*job)());
  void (*stop)();
};

/// A plug-in that uses the owner's pool. Each check throws if it fails.
struct Guest {
  void (*check_in_job)();
  void (*check_on_pool)(void* pool);
  void (*check_on_own_runtime)();
  void (*check_thread_locals)();
  /// The address of a function of the library that the owner never calls.
  void* (*library_code)();
};

extern "C" [[gnu::weak, gnu::visibility("default")]] const Owner* plugin_owner();
extern "C" [[gnu::visibility("default")]] const Guest* plugin_guest();
