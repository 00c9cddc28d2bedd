core_sources += files(
  'array_layout.cpp',
  'batch.cpp',
  'branches.cpp',
  'channel.cpp',
  'context.cpp',
  'errors.cpp',
  'scope.cpp',
  'semaphore.cpp',
  'task_group.cpp',
  'this_task.cpp',
  'time_limits.cpp',
  'wait.cpp',
)
