core_sources += files(
  'dump.cpp',
  'kernel_view.cpp',
  'machine_follower.cpp',
  'printing.cpp',
  'stray_threads.cpp',
  'watchdog.cpp',
)
