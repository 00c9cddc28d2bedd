core_sources += files(
  'manual_clock.cpp',
  'timers.cpp',
)
