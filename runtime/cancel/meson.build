core_sources += files(
  'context.cpp',
  'report.cpp',
  'sleep.cpp',
  'stop_scope.cpp',
  'stop_tokens.cpp',
  'timed_scope.cpp',
  'wait.cpp',
)
