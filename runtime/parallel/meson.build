core_sources += files(
  'array_layout.cpp',
  'fork_group.cpp',
  'forks.cpp',
  'grain.cpp',
  'loop_part.cpp',
  'map_ordered.cpp',
  'ordered_window.cpp',
  'selection.cpp',
  'spawn_group.cpp',
  'stretches.cpp',
  'task_graph.cpp',
  'worker_local.cpp',
)
