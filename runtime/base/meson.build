core_sources += files(
  'assert.cpp',
  'enum_names.cpp',
  'errors.cpp',
  'futex.cpp',
  'shards.cpp',
  'stopwatch_clock.cpp',
)
