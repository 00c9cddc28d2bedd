core_sources += files(
  'dump.cpp',
  'kernel_view.cpp',
  'printing.cpp',
  'watchdog.cpp',
)
