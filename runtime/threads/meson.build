core_sources += files(
  'elastic_threads.cpp',
  'library_threads.cpp',
  'placer.cpp',
  'starter.cpp',
  'thread.cpp',
  'thread_name.cpp',
  'thread_registry.cpp',
  'thread_state.cpp',
  'unpinned.cpp',
)
