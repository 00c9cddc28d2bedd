core_sources += files(
  'branches.cpp',
  'context.cpp',
  'errors.cpp',
  'scope.cpp',
  'semaphore.cpp',
  'this_task.cpp',
  'time_limits.cpp',
  'wait.cpp',
)
