core_sources += files(
  'dump.cpp',
  'kernel_view.cpp',
  'machine_follower.cpp',
  'pool_sampler.cpp',
  'printing.cpp',
  'stray_threads.cpp',
  'watchdog.cpp',
)
