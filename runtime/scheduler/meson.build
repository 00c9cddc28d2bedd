core_sources += files(
  'balance.cpp',
  'branches.cpp',
  'entrants.cpp',
  'frame_arenas.cpp',
  'frame_pool.cpp',
  'resize.cpp',
  'resumption_waits.cpp',
  'scheduler.cpp',
  'search.cpp',
  'task.cpp',
  'worker.cpp',
)
