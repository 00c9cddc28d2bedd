core_sources += files(
  'manual_clock.cpp',
  'timer_queue.cpp',
  'timers.cpp',
)
