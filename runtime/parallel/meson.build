core_sources += files(
  'array_layout.cpp',
  'forks.cpp',
  'map_ordered.cpp',
  'stretches.cpp',
  'worker_local.cpp',
)
