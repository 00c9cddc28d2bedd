core_sources += files(
  'array_layout.cpp',
  'forks.cpp',
  'map_ordered.cpp',
  'worker_local.cpp',
)
