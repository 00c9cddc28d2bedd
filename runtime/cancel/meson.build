core_sources += files(
  'await_chain.cpp',
  'context.cpp',
  'error_chains.cpp',
  'region.cpp',
  'report.cpp',
  'sleep.cpp',
  'stop_scope.cpp',
  'stop_tokens.cpp',
  'timed_scope.cpp',
  'wait.cpp',
)
