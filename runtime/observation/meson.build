core_sources += files(
  'debug_view.cpp',
  'dump.cpp',
  'kernel_view.cpp',
  'machine_follower.cpp',
  'pool_sampler.cpp',
  'printing.cpp',
  'start.cpp',
  'stray_threads.cpp',
  'wait_graph.cpp',
  'watchdog.cpp',
)
